locals {
  webhook_targets = { discord = "discord_interactions", slack = "slack_events" }

  functions = merge(
    {
      for platform in local.platforms : platform => {
        target        = local.webhook_targets[platform]
        account       = platform
        public        = true
        memory        = "256Mi"
        seconds       = 30
        concurrency   = 32
        min_instances = var.warm_webhooks
        max_instances = 3
      }
    },
    {
      worker = {
        target  = "worker"
        account = "worker"
        public  = false
        memory  = "512Mi"
        # As WORKER_SECONDS in deadlines.py, and before the queue gives up at 30.
        seconds = 28 * 60
        # A turn mostly waits for the model, and overlapping turns share one bill.
        concurrency   = 16
        min_instances = 0
        max_instances = var.max_workers
      }
      scheduled = {
        target        = "scheduled"
        account       = "worker"
        public        = false
        memory        = "512Mi"
        seconds       = 9 * 60
        concurrency   = 2
        min_instances = 0
        max_instances = 1
      }
    },
  )

  # The worker queues jobs for itself, so it needs its address before it exists.
  # Cloud Run gives every service this predictable one.
  worker_url = "https://scrubjay-worker-${google_storage_bucket.workspace.project_number}.${var.region}.run.app"

  cloud_environment = {
    SCRUBJAY_WORKSPACE        = local.workspace
    SCRUBJAY_QUEUE            = local.queue_ids["jobs"]
    SCRUBJAY_BACKGROUND_QUEUE = local.queue_ids["background"]
    SCRUBJAY_WORKER_URL       = local.worker_url
    SCRUBJAY_INVOKER          = google_service_account.invoker.email
  }
}

# A new permission takes a while to work, and a build or a start that lacks one fails the deploy.
resource "time_sleep" "permissions" {
  create_duration = "120s"
  triggers        = { readers = join(", ", keys(google_secret_manager_secret_iam_member.reader)) }

  depends_on = [
    google_artifact_registry_repository_iam_member.builder,
    google_cloud_tasks_queue_iam_member.background_enqueuer,
    google_cloud_tasks_queue_iam_member.enqueuer,
    google_project_iam_member.builder_logs,
    google_project_iam_member.builder_source,
    google_secret_manager_secret_iam_member.reader,
    google_service_account_iam_member.acts_as_invoker,
    google_storage_bucket_iam_member.worker,
  ]
}

resource "google_cloudfunctions2_function" "function" {
  for_each = local.functions

  name     = "scrubjay-${each.key}"
  location = var.region

  build_config {
    runtime           = "python313"
    entry_point       = each.value.target
    service_account   = google_service_account.builder.name
    docker_repository = google_artifact_registry_repository.images.id

    source {
      storage_source {
        bucket     = google_storage_bucket.source.name
        object     = google_storage_bucket_object.source.name
        generation = google_storage_bucket_object.source.generation
      }
    }
  }

  service_config {
    service_account_email = google_service_account.function[each.value.account].email

    # Less than a whole CPU allows one request at a time, and makes a cold start miss the 3 s.
    available_cpu                    = "1"
    available_memory                 = each.value.memory
    timeout_seconds                  = each.value.seconds
    max_instance_request_concurrency = each.value.concurrency
    min_instance_count               = each.value.min_instances
    max_instance_count               = each.value.max_instances

    environment_variables = merge(local.settings_of[each.value.account], local.cloud_environment, {
      # With spares, because a request that has timed out still holds its thread.
      THREADS = 2 * each.value.concurrency
      # Otherwise glibc keeps a heap for each busy thread, and each holds on to its peak.
      MALLOC_ARENA_MAX = 1
    })

    dynamic "secret_environment_variables" {
      for_each = local.secrets_of[each.value.account]
      iterator = secret

      content {
        key        = secret.value
        project_id = google_storage_bucket.workspace.project_number
        secret     = google_secret_manager_secret.secret[secret.value].secret_id
        version    = google_secret_manager_secret_version.current[secret.value].version
      }
    }
  }

  depends_on = [time_sleep.permissions]
}

# The role belongs on the function's Cloud Run service: cloudfunctions.invoker is not enough.
resource "google_cloud_run_v2_service_iam_member" "caller" {
  for_each = local.functions

  name     = basename(google_cloudfunctions2_function.function[each.key].service_config[0].service)
  location = var.region
  role     = "roles/run.invoker"
  member   = each.value.public ? "allUsers" : google_service_account.invoker.member
}
