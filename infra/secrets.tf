resource "google_secret_manager_secret" "secret" {
  for_each = var.fingerprints

  # A tool's variable may have any name, such as KEY, so it gets an id that none of ours can have.
  secret_id = (
    can(regex("^(SCRUBJAY_.*|DISCORD_TOKEN|LETTA_API_KEY|SLACK_BOT_TOKEN|SLACK_SIGNING_SECRET)$", each.key))
    ? "scrubjay-${trimprefix(lower(replace(each.key, "_", "-")), "scrubjay-")}"
    : "scrubjay-tool-${each.key}"
  )

  replication {
    auto {}
  }

  depends_on = [google_project_service.api]
}

resource "google_secret_manager_secret_version" "current" {
  for_each = var.fingerprints

  secret         = google_secret_manager_secret.secret[each.key].id
  secret_data_wo = merge(var.secrets, { SCRUBJAY_KEY = var.key })[each.key]
  # Terraform keeps no copy to compare a write-only value with. A new number makes a new version.
  secret_data_wo_version = each.value

  # An instance cannot start without its version, so the old one stays until the functions have moved on.
  lifecycle {
    create_before_destroy = true
  }
}

resource "google_secret_manager_secret_iam_member" "reader" {
  for_each = merge([
    for account, names in local.secrets_of : {
      for name in names : "${account} ${name}" => { account = account, name = name }
    }
  ]...)

  secret_id = google_secret_manager_secret.secret[each.value.name].id
  role      = "roles/secretmanager.secretAccessor"
  member    = google_service_account.function[each.value.account].member
}
