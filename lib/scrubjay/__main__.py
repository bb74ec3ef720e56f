from scrubjay.admin.cli.main import main

main(prog_name="scrubjay")
