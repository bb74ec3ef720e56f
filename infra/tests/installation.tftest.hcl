# `terraform validate` accepts an unknown runtime or role, a reserved variable and a bad cron line.
# These runs share one state, so later ones show what a changed .env does to an installation.

mock_provider "google" {
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/example-project/serviceAccounts/mock@example-project.iam.gserviceaccount.com"
      member = "serviceAccount:mock@example-project.iam.gserviceaccount.com"
    }
  }
  mock_resource "google_storage_bucket" {
    defaults = { project_number = 123456789012 }
  }
  mock_resource "google_secret_manager_secret_version" {
    defaults = { version = "7" }
  }
}

mock_provider "time" {}

# Accounts that can be told apart.
override_resource {
  target = google_service_account.function["discord"]
  values = {
    name   = "projects/example-project/serviceAccounts/scrubjay-discord@example-project.iam.gserviceaccount.com"
    email  = "discord@example.com"
    member = "serviceAccount:discord@example.com"
  }
}

override_resource {
  target = google_service_account.function["slack"]
  values = {
    name   = "projects/example-project/serviceAccounts/scrubjay-slack@example-project.iam.gserviceaccount.com"
    email  = "slack@example.com"
    member = "serviceAccount:slack@example.com"
  }
}

override_resource {
  target = google_service_account.function["worker"]
  values = {
    name   = "projects/example-project/serviceAccounts/scrubjay-worker@example-project.iam.gserviceaccount.com"
    email  = "worker@example.com"
    member = "serviceAccount:worker@example.com"
  }
}

override_resource {
  target = google_service_account.invoker
  values = {
    name   = "projects/example-project/serviceAccounts/scrubjay-invoker@example-project.iam.gserviceaccount.com"
    email  = "invoker@example.com"
    member = "serviceAccount:invoker@example.com"
  }
}

variables {
  project = "example-project"
  region  = "europe-west1"
  archive = "main.tf"
  key     = "hidden-key"
  settings = {
    DISCORD_APP_ID     = "1"
    DISCORD_PUBLIC_KEY = "abc"
    LETTA_AGENT_ID     = "agent-1"
  }
  secrets = {
    DISCORD_TOKEN        = "hidden-discord"
    LETTA_API_KEY        = "hidden-letta"
    SLACK_BOT_TOKEN      = "hidden-slack"
    SLACK_SIGNING_SECRET = "hidden-signing"
  }
  fingerprints = {
    DISCORD_TOKEN        = 1
    LETTA_API_KEY        = 2
    SCRUBJAY_KEY         = 3
    SLACK_BOT_TOKEN      = 4
    SLACK_SIGNING_SECRET = 5
  }
}

run "functions" {
  assert {
    condition = { for f in google_cloudfunctions2_function.function : f.name => f.build_config[0].entry_point } == {
      scrubjay-discord   = "discord_interactions"
      scrubjay-slack     = "slack_events"
      scrubjay-worker    = "worker"
      scrubjay-scheduled = "scheduled"
    }
    error_message = "Each function must run its own target."
  }
  assert {
    condition = alltrue([
      for f in google_cloudfunctions2_function.function :
      contains(["python312", "python313", "python314"], f.build_config[0].runtime)
    ])
    error_message = "The runtime must be one that Google supports."
  }
  assert {
    condition = alltrue([
      for f in google_cloudfunctions2_function.function :
      f.build_config[0].source[0].storage_source[0].object == "${filesha256("main.tf")}.zip"
    ])
    error_message = "New code must have a new name, or nothing is rebuilt."
  }
  assert {
    condition = alltrue([
      for s in values(google_cloudfunctions2_function.function)[*].service_config[0] :
      tonumber(s.available_cpu) >= 1 && s.max_instance_request_concurrency > 1 &&
      tonumber(s.environment_variables.THREADS) >= s.max_instance_request_concurrency
    ])
    error_message = "Concurrent requests need a whole CPU, and a thread each."
  }
  assert {
    condition = alltrue([
      for s in values(google_cloudfunctions2_function.function)[*].service_config[0] :
      s.min_instance_count == 0 && s.max_instance_count >= 1 && s.max_instance_count <= 3
    ])
    error_message = "Every function must scale to zero, and be capped."
  }
  assert {
    condition = alltrue([
      for s in [google_cloudfunctions2_function.function["worker"].service_config[0]] :
      s.max_instance_request_concurrency >= 8 &&
      tonumber(trimsuffix(s.available_memory, "Mi")) >= 256 * s.max_instance_request_concurrency / 8
    ])
    error_message = "A worker must serve many turns, with 256 MiB for every eight."
  }
  assert {
    condition = alltrue([
      for s in [google_cloudfunctions2_function.function["worker"].service_config[0]] :
      s.timeout_seconds > 25 * 60 && s.timeout_seconds < 30 * 60
    ])
    error_message = "The worker must time out after its own deadline and before the queue's."
  }
}

run "environment" {
  assert {
    condition = !anytrue(flatten([
      for s in values(google_cloudfunctions2_function.function)[*].service_config[0] : [
        for name in concat(keys(s.environment_variables), s.secret_environment_variables[*].key) :
        can(regex("^(PORT|K_.*|FUNCTION_.*|X_GOOGLE_.*|DEBUG|HOST|WORKERS|ENTRY_POINT)$", name))
      ]
    ]))
    error_message = "Cloud Run or functions-framework reserves one of these names."
  }
  assert {
    condition = alltrue([
      for f in google_cloudfunctions2_function.function : alltrue([
        for name, value in {
          SCRUBJAY_WORKSPACE  = "gs://example-project-scrubjay/workspace"
          SCRUBJAY_QUEUE      = "projects/example-project/locations/europe-west1/queues/${google_cloud_tasks_queue.queue["jobs"].name}"
          SCRUBJAY_WORKER_URL = "https://${google_cloudfunctions2_function.function["worker"].name}-123456789012.europe-west1.run.app"
          SCRUBJAY_INVOKER    = "invoker@example.com"
        } : f.service_config[0].environment_variables[name] == value
      ])
    ])
    error_message = "On Cloud Run, every target needs the workspace, the queue and the way to the worker."
  }
  assert {
    condition = {
      for key, f in google_cloudfunctions2_function.function :
      key => join(" ", setintersection(keys(f.service_config[0].environment_variables), keys(var.settings)))
      } == {
      discord   = "DISCORD_PUBLIC_KEY"
      slack     = ""
      worker    = "DISCORD_APP_ID DISCORD_PUBLIC_KEY LETTA_AGENT_ID"
      scheduled = "DISCORD_APP_ID DISCORD_PUBLIC_KEY LETTA_AGENT_ID"
    }
    error_message = "Each function must get the settings that it needs."
  }
}

run "secrets" {
  assert {
    condition = {
      for key, f in google_cloudfunctions2_function.function :
      key => join(" ", sort(f.service_config[0].secret_environment_variables[*].key))
      } == {
      discord   = "SCRUBJAY_KEY"
      slack     = "SCRUBJAY_KEY SLACK_SIGNING_SECRET"
      worker    = "DISCORD_TOKEN LETTA_API_KEY SCRUBJAY_KEY SLACK_BOT_TOKEN"
      scheduled = "DISCORD_TOKEN LETTA_API_KEY SCRUBJAY_KEY SLACK_BOT_TOKEN"
    }
    error_message = "Each function must get the secrets that it needs, and no other."
  }
  assert {
    condition = toset([
      for grant in google_secret_manager_secret_iam_member.reader : "${grant.member} ${grant.role} ${grant.secret_id}"
      ]) == toset(flatten([
        for s in values(google_cloudfunctions2_function.function)[*].service_config[0] : [
          for secret in s.secret_environment_variables :
          "serviceAccount:${s.service_account_email} roles/secretmanager.secretAccessor ${google_secret_manager_secret.secret[secret.key].id}"
        ]
    ]))
    error_message = "An account must be able to read exactly the secrets of its functions."
  }
  assert {
    condition = toset(flatten([
      for f in google_cloudfunctions2_function.function : f.service_config[0].secret_environment_variables[*].version
    ])) == toset(["7"])
    error_message = "Versions must be pinned, so that a new one restarts the functions."
  }
  assert {
    condition = {
      for name, version in google_secret_manager_secret_version.current : name => version.secret_data_wo_version
    } == { for name, number in var.fingerprints : name => number }
    error_message = "A secret's version must follow its fingerprint."
  }
  assert {
    condition = !strcontains(jsonencode([
      google_cloudfunctions2_function.function,
      google_secret_manager_secret.secret,
      google_secret_manager_secret_version.current,
      output.environment,
      output.webhooks,
    ]), "hidden")
    error_message = "A secret has reached the state or an output."
  }
}

run "access" {
  assert {
    condition = { for key, grant in google_cloud_run_v2_service_iam_member.caller : key => "${grant.member} ${grant.role}" } == {
      discord   = "allUsers roles/run.invoker"
      slack     = "allUsers roles/run.invoker"
      worker    = "serviceAccount:invoker@example.com roles/run.invoker"
      scheduled = "serviceAccount:invoker@example.com roles/run.invoker"
    }
    error_message = "Only the webhooks may be public."
  }
  assert {
    condition = alltrue([
      for key, grant in google_cloud_run_v2_service_iam_member.caller :
      grant.name == basename(google_cloudfunctions2_function.function[key].service_config[0].service)
    ])
    error_message = "Each grant must be on its own function's service."
  }
  assert {
    condition = { for key, f in google_cloudfunctions2_function.function : key => f.service_config[0].service_account_email } == {
      discord   = "discord@example.com"
      slack     = "slack@example.com"
      worker    = "worker@example.com"
      scheduled = "worker@example.com"
    }
    error_message = "A webhook must have an account of its own."
  }
  assert {
    condition = (
      google_storage_bucket_iam_member.worker.member == "serviceAccount:worker@example.com" &&
      google_storage_bucket_iam_member.worker.role == "roles/storage.objectUser"
    )
    error_message = "The worker must be able to read, write and replace objects."
  }
  assert {
    condition = alltrue([
      for account in ["discord", "slack", "worker"] :
      google_cloud_tasks_queue_iam_member.enqueuer[account].role == "roles/cloudtasks.enqueuer" &&
      google_cloud_tasks_queue_iam_member.enqueuer[account].member == "serviceAccount:${account}@example.com" &&
      google_service_account_iam_member.acts_as_invoker[account].role == "roles/iam.serviceAccountUser" &&
      google_service_account_iam_member.acts_as_invoker[account].member == "serviceAccount:${account}@example.com" &&
      google_service_account_iam_member.acts_as_invoker[account].service_account_id == google_service_account.invoker.name
    ])
    error_message = "Every function must be able to create a task that calls as the invoker."
  }
  assert {
    condition = (
      google_artifact_registry_repository_iam_member.builder.role == "roles/artifactregistry.writer" &&
      google_project_iam_member.builder_logs.role == "roles/logging.logWriter" &&
      google_project_iam_member.builder_source.role == "roles/storage.objectViewer" &&
      alltrue([for f in google_cloudfunctions2_function.function : f.build_config[0].service_account == google_service_account.builder.name])
    )
    error_message = "Builds must use the builder, with its three roles."
  }
  assert {
    condition = !anytrue([
      for prefix in flatten(regexall("startsWith\\(\"(.*?)\"\\)", google_project_iam_member.builder_source.condition[0].expression)) :
      startswith("projects/_/buckets/${google_storage_bucket.workspace.name}/objects/workspace/memory.md", prefix)
    ])
    error_message = "The builder must not be able to read the workspace."
  }
}

run "history" {
  assert {
    condition     = !google_storage_bucket.workspace.force_destroy
    error_message = "Destroying must fail while the bucket holds history."
  }
  assert {
    condition = alltrue([
      for bucket in [google_storage_bucket.workspace, google_storage_bucket.source] :
      bucket.uniform_bucket_level_access && bucket.public_access_prevention == "enforced"
    ])
    error_message = "Buckets must be private."
  }
  assert {
    condition = (
      google_storage_bucket.workspace.soft_delete_policy[0].retention_duration_seconds == 0 &&
      !google_storage_bucket.workspace.versioning[0].enabled
    )
    error_message = "What is erased must leave no copy."
  }
  assert {
    condition = alltrue([
      for rule in google_storage_bucket.workspace.lifecycle_rule :
      one(rule.condition).age >= 1 &&
      "gs://${google_storage_bucket.workspace.name}/${one(one(rule.condition).matches_prefix)}" == "${output.environment.SCRUBJAY_WORKSPACE}/.state/drafts/"
    ])
    error_message = "Only drafts may expire."
  }
}

run "queue_and_scheduler" {
  assert {
    condition = alltrue([
      for f in google_cloudfunctions2_function.function :
      f.service_config[0].environment_variables["SCRUBJAY_BACKGROUND_QUEUE"] == "${f.service_config[0].environment_variables["SCRUBJAY_QUEUE"]}-background"
    ]) && keys(google_cloud_tasks_queue_iam_member.background_enqueuer) == keys(google_cloud_tasks_queue_iam_member.enqueuer)
    error_message = "Whoever queues jobs must reach the background queue too."
  }
  assert {
    condition = alltrue([
      for retry in [for queue in google_cloud_tasks_queue.queue : queue.retry_config[0]] :
      retry.max_attempts >= 3 && retry.max_attempts <= 20 && tonumber(trimsuffix(retry.min_backoff, "s")) >= 1 &&
      tonumber(trimsuffix(retry.max_retry_duration, "s")) > 30 * 60
    ])
    error_message = "Retries must pause, outlast one full dispatch, and end."
  }
  assert {
    condition     = google_cloud_scheduler_job.scheduled.schedule == "*/15 * * * *"
    error_message = "The scheduled run is every 15 minutes."
  }
  assert {
    condition = alltrue([
      for call in [google_cloud_scheduler_job.scheduled.http_target[0]] :
      call.http_method == "POST" && call.headers["X-Scrubjay-Key"] == "hidden-key" &&
      call.oidc_token[0].service_account_email == "invoker@example.com" &&
      call.oidc_token[0].audience == google_cloudfunctions2_function.function["scheduled"].service_config[0].uri &&
      call.uri == "${call.oidc_token[0].audience}/"
    ])
    error_message = "The scheduler must pass both guards of the scheduled function."
  }
  assert {
    condition = alltrue([
      for seconds in [tonumber(trimsuffix(google_cloud_scheduler_job.scheduled.attempt_deadline, "s"))] :
      seconds > google_cloudfunctions2_function.function["scheduled"].service_config[0].timeout_seconds && seconds <= 30 * 60
    ])
    error_message = "The scheduler must wait longer than the function runs, and at most 30 minutes."
  }
}

run "alert" {
  assert {
    condition = alltrue([
      for part in concat(["severity>=ERROR", "cloud_scheduler_job"], values(google_cloudfunctions2_function.function)[*].name) :
      strcontains(google_monitoring_alert_policy.errors.conditions[0].condition_matched_log[0].filter, part)
    ])
    error_message = "The alert must cover errors of every function and of the scheduler."
  }
  assert {
    condition     = tonumber(trimsuffix(google_monitoring_alert_policy.errors.alert_strategy[0].notification_rate_limit[0].period, "s")) >= 300
    error_message = "A log-based alert needs a rate limit of five minutes or more."
  }
  assert {
    condition     = length(google_monitoring_alert_policy.errors.notification_channels) == 0
    error_message = "Without an address, nobody is mailed."
  }
}

run "options" {
  variables {
    alert_email   = "operator@example.com"
    max_workers   = 10
    schedule      = "0,30 8-18/2 * jan-jun MON-FRI"
    warm_webhooks = 1
  }
  assert {
    condition = (
      google_monitoring_notification_channel.email[0].labels.email_address == "operator@example.com" &&
      one(google_monitoring_alert_policy.errors.notification_channels) == google_monitoring_notification_channel.email[0].name
    )
    error_message = "The alert must go to the address."
  }
  assert {
    condition = sum([for queue in google_cloud_tasks_queue.queue : queue.rate_limits[0].max_concurrent_dispatches]) == (
      10 * google_cloudfunctions2_function.function["worker"].service_config[0].max_instance_request_concurrency
    ) && google_cloudfunctions2_function.function["worker"].service_config[0].max_instance_count == 10
    error_message = "The queues must send as much as the workers can take."
  }
  assert {
    condition = [
      for key, f in google_cloudfunctions2_function.function : key if f.service_config[0].min_instance_count == 1
    ] == ["discord", "slack"]
    error_message = "Only the webhooks are kept warm."
  }
}

run "a_new_region_leaves_the_bucket_alone" {
  variables {
    region = "us-east1"
  }
  assert {
    condition     = google_storage_bucket.workspace.location == "europe-west1"
    error_message = "A new location would replace the bucket."
  }
}

run "added_tools" {
  variables {
    settings = {
      DISCORD_PUBLIC_KEY      = "abc"
      SCRUBJAY_MCP            = "mcp.json"
      SCRUBJAY_TOOLS          = "added/tools.py"
      SCRUBJAY_TRANSCRIBE_URL = "https://speech.example.com"
    }
    secrets      = { KEY = "hidden-tool", SCRUBJAY_TRANSCRIBE_KEY = "hidden-speech" }
    fingerprints = { KEY = 6, SCRUBJAY_KEY = 3, SCRUBJAY_TRANSCRIBE_KEY = 7 }
  }
  assert {
    condition = toset(keys(google_secret_manager_secret_iam_member.reader)) == toset([
      "discord SCRUBJAY_KEY", "worker KEY", "worker SCRUBJAY_KEY", "worker SCRUBJAY_TRANSCRIBE_KEY",
    ])
    error_message = "Only the worker may read a tool's secret."
  }
  assert {
    condition     = length(toset(values(google_secret_manager_secret.secret)[*].secret_id)) == 3
    error_message = "No two secrets may share an id."
  }
}

run "discord_alone" {
  variables {
    secrets      = { DISCORD_TOKEN = "hidden-discord" }
    fingerprints = { DISCORD_TOKEN = 1, SCRUBJAY_KEY = 3 }
  }
  assert {
    condition = (
      keys(output.webhooks) == ["discord"] &&
      keys(google_cloudfunctions2_function.function) == ["discord", "scheduled", "worker"] &&
      keys(google_service_account.function) == ["discord", "worker"] &&
      keys(google_secret_manager_secret.secret) == ["DISCORD_TOKEN", "SCRUBJAY_KEY"]
    )
    error_message = "Nothing of Slack's may remain."
  }
}

run "slack_alone" {
  variables {
    settings     = { LETTA_AGENT_ID = "agent-1" }
    secrets      = { SLACK_BOT_TOKEN = "hidden-slack", SLACK_SIGNING_SECRET = "hidden-signing" }
    fingerprints = { SCRUBJAY_KEY = 3, SLACK_BOT_TOKEN = 4, SLACK_SIGNING_SECRET = 5 }
  }
  assert {
    condition = (
      keys(output.webhooks) == ["slack"] &&
      keys(google_cloudfunctions2_function.function) == ["scheduled", "slack", "worker"] &&
      keys(google_service_account.function) == ["slack", "worker"] &&
      keys(google_secret_manager_secret.secret) == ["SCRUBJAY_KEY", "SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET"]
    )
    error_message = "Nothing of Discord's may remain."
  }
}

run "bad_options_are_refused" {
  command = plan
  variables {
    alert_email   = "operator"
    max_workers   = 0
    schedule      = "*/15 * * *"
    settings      = { DISCORD_TOKEN = "hidden-discord" }
    warm_webhooks = "true"
  }
  expect_failures = [var.alert_email, var.max_workers, var.schedule, var.settings, var.warm_webhooks]
}

run "a_cron_field_out_of_range_is_refused" {
  command = plan
  variables {
    schedule = "0 24 * * *"
  }
  expect_failures = [var.schedule]
}
