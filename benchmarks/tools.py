"""First words with three MCP servers that are set up and not used, against the same bot with none."""

import sys

from benchmarks.rig import interleaved, report, rig, shown_after
from tests.acting.office import everywhere
from tests.extensions.servers import TIME_SERVER, Shop, mcp_env


def main():
    with rig() as bench:
        chat, git = bench.discord, {"command": sys.executable, "args": ["-m", "mcp_server_git"]}
        servers = everywhere(
            bench.folder, time=TIME_SERVER, git=git, shop=bench.enter(Shop().serving()).entry
        )
        (bench.folder / "none").mkdir()
        bots = {"three": bench.bot(**servers), "none": bench.bot(**mcp_env(bench.folder / "none"))}

        def turn(name):
            channel, user = chat.channel(), chat.user()

            def run():
                seconds = shown_after(chat, bots[name], channel, user, 1)[0]
                bots[name].idle()
                return seconds

            return run

        results = interleaved(15, {name: turn(name) for name in bots}, warm_up=2)
        offered = [
            {tool["function"]["name"].partition("__")[0] for tool in each["tools"]}
            for each in bench.letta.model.requests()
        ]
        assert sum(names >= {"time", "git", "shop"} for names in offered) in (16, 17)
        report("First words, 1 s model, three unused servers", results["three"], results["none"], (1.05,))


if __name__ == "__main__":
    main()
