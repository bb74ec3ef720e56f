# A deleted queue's name is blocked for days, so each installation has its own.
resource "terraform_data" "installation" {
  triggers_replace = var.region
}

locals {
  worker_slots = local.functions.worker.concurrency * local.functions.worker.max_instances
  # A queue has no priorities, so logging and backfill have their own, and cannot take every worker.
  queues = {
    jobs       = { suffix = "", slots = local.worker_slots - floor(local.worker_slots / 3) }
    background = { suffix = "-background", slots = floor(local.worker_slots / 3) }
  }
  queue_ids = {
    for key, queue in google_cloud_tasks_queue.queue :
    key => "projects/${var.project}/locations/${var.region}/queues/${queue.name}"
  }
}

moved {
  from = google_cloud_tasks_queue.jobs
  to   = google_cloud_tasks_queue.queue["jobs"]
}

resource "google_cloud_tasks_queue" "queue" {
  for_each = local.queues

  name     = "scrubjay-${substr(terraform_data.installation.id, 0, 8)}${each.value.suffix}"
  location = var.region

  # Together no more than the workers can take: a 429 from them would slow the whole queue.
  rate_limits {
    max_concurrent_dispatches = each.value.slots
    max_dispatches_per_second = 50
  }

  # The worker requeues busy and failing jobs itself. These retries are for crashes and 5xx,
  # and end when both limits are reached.
  retry_config {
    max_attempts       = 10
    max_retry_duration = "3600s"
    min_backoff        = "5s"
    max_backoff        = "300s"
    max_doublings      = 6
  }

  depends_on = [google_project_service.api]
}

resource "google_cloud_tasks_queue_iam_member" "enqueuer" {
  for_each = local.accounts

  name     = google_cloud_tasks_queue.queue["jobs"].name
  location = var.region
  role     = "roles/cloudtasks.enqueuer"
  member   = google_service_account.function[each.key].member
}

resource "google_cloud_tasks_queue_iam_member" "background_enqueuer" {
  for_each = local.accounts

  name     = google_cloud_tasks_queue.queue["background"].name
  location = var.region
  role     = "roles/cloudtasks.enqueuer"
  member   = google_service_account.function[each.key].member
}
