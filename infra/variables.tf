# deploy.py fills these in from .env, so the error messages use the names in that file.
# Numbers are declared as strings so that a word gets such a message too.

variable "project" {
  description = "The id of the Google Cloud project."
  type        = string
}

variable "region" {
  description = "Where everything runs."
  type        = string
}

variable "archive" {
  description = "The path of the source archive."
  type        = string
}

variable "settings" {
  description = "The environment variables that are not secret. DISCORD_PUBLIC_KEY turns Discord on."
  type        = map(string)

  validation {
    condition = length(setsubtract(keys(var.settings), [
      "DISCORD_APP_ID",
      "DISCORD_PUBLIC_KEY",
      "LETTA_AGENT_ID",
      "LETTA_BASE_URL",
      "LETTA_CONTEXT_MESSAGE_COUNT",
      "SCRUBJAY_EMBED_MODEL",
      "SCRUBJAY_EMBED_URL",
      "SCRUBJAY_LEASE_SECONDS",
      "SCRUBJAY_MCP",
      "SCRUBJAY_TOOLS",
      "SCRUBJAY_TRANSCRIBE_MODEL",
      "SCRUBJAY_TRANSCRIBE_URL",
    ])) == 0
    error_message = "A setting is unknown. Settings are stored in the state, so pass tokens in `secrets`."
  }
}

variable "secrets" {
  description = "The secret environment variables, other than SCRUBJAY_KEY."
  type        = map(string)
  sensitive   = true
  ephemeral   = true
}

variable "fingerprints" {
  description = "For each secret and SCRUBJAY_KEY, a number that changes with its value. SLACK_SIGNING_SECRET turns Slack on."
  type        = map(number)
}

variable "key" {
  description = "SCRUBJAY_KEY. The scheduler job's header has no write-only form, so this one is in the state."
  type        = string
  sensitive   = true
}

variable "schedule" {
  description = "When the scheduled function runs, as a cron line in UTC."
  type        = string
  default     = "*/15 * * * *"

  validation {
    condition = can(regex(
      format("^%s$", join(" ", [
        for value in [
          "[0-5]?[0-9]",
          "[01]?[0-9]|2[0-3]",
          "0?[1-9]|[12][0-9]|3[01]",
          "0?[1-9]|1[0-2]|JAN|FEB|MAR|APR|MAY|JUN|JUL|AUG|SEP|OCT|NOV|DEC",
          "[0-7]|SUN|MON|TUE|WED|THU|FRI|SAT",
        ] : format("%[1]s(,%[1]s)*", "(\\*|(${value})(-(${value}))?)(/[1-9][0-9]?)?")
      ])),
      upper(var.schedule),
    ))
    error_message = "SCRUBJAY_SCHEDULE is malformed: use a cron line of five fields, such as */15 * * * *."
  }
}

variable "max_workers" {
  description = "The most worker instances that run at once."
  type        = string
  default     = "3"

  validation {
    condition     = can(regex("^([1-9][0-9]?|100)$", var.max_workers))
    error_message = "SCRUBJAY_MAX_WORKERS is malformed: use a whole number from 1 to 100."
  }
}

variable "warm_webhooks" {
  description = "Instances of each webhook that stay running, and are billed, while nobody talks."
  type        = string
  default     = "0"

  validation {
    condition     = contains(["0", "1"], var.warm_webhooks)
    error_message = "SCRUBJAY_WARM_WEBHOOKS is malformed: use 0 or 1."
  }
}

variable "alert_email" {
  description = "Who is told about errors. Without it, alerts show only in the console."
  type        = string
  default     = ""

  validation {
    condition     = can(regex("^([^\\s@,]+@[^\\s@,]+\\.[^\\s@,]+)?$", var.alert_email))
    error_message = "SCRUBJAY_ALERT_EMAIL is malformed: use one email address."
  }
}
