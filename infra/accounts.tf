locals {
  platforms = concat(
    contains(keys(var.settings), "DISCORD_PUBLIC_KEY") ? ["discord"] : [],
    contains(keys(var.fingerprints), "SLACK_SIGNING_SECRET") ? ["slack"] : [],
  )
  # The scheduled function needs all that the worker needs, and shares its account.
  accounts = toset(concat(local.platforms, ["worker"]))

  # Anyone can call a webhook, so it holds only what verifies a request and queues a job.
  secrets_of = {
    for account in local.accounts : account => setintersection(keys(var.fingerprints), {
      discord = ["SCRUBJAY_KEY"]
      slack   = ["SCRUBJAY_KEY", "SLACK_SIGNING_SECRET"]
      worker  = [for name in keys(var.fingerprints) : name if name != "SLACK_SIGNING_SECRET"]
    }[account])
  }
  settings_of = {
    discord = { for name, value in var.settings : name => value if name == "DISCORD_PUBLIC_KEY" }
    slack   = {}
    worker = merge(
      # DISCORD_PUBLIC_KEY too: without it, the worker takes it that nothing hears a Stop button.
      var.settings,
      # Otherwise the storage client asks for the bucket's metadata, which this account may not read.
      { DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA = "true" },
    )
  }
}

resource "google_service_account" "function" {
  for_each = local.accounts

  account_id   = "scrubjay-${each.key}"
  display_name = "Runs Scrubjay's ${each.key} function"

  depends_on = [google_project_service.api]
}

resource "google_service_account" "invoker" {
  account_id   = "scrubjay-invoker"
  display_name = "Calls Scrubjay's private functions for the queue and the scheduler"

  depends_on = [google_project_service.api]
}

# Whoever creates a task must be allowed to act as the account that the task calls with.
resource "google_service_account_iam_member" "acts_as_invoker" {
  for_each = local.accounts

  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.function[each.key].member
}
