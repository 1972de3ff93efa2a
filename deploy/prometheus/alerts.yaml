# Example alert rules for ql3. docs/reference/metrics.md has the scrape configuration that they expect.
# Every node of a cluster gives the same figures, so each rule drops the label `instance`.
groups:
  - name: ql3
    rules:
      - alert: Ql3Unreachable
        expr: max without (instance) (up{job=~"ql3.*"}) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No node answers the scrape {{ $labels.job }}: ql3 is down, or the token has ended."

      - alert: Ql3NoDaemon
        expr: max without (instance) (ql3_daemons) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No daemon is serving, so nothing fires."
          command: "ql3 --project {{ $labels.project }} status"

      - alert: Ql3TaskFailing
        expr: max without (instance) (ql3_task_failing) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.task }} has failed, and has not succeeded since."
          command: "ql3 --project {{ $labels.project }} status"

      - alert: Ql3TaskFlaky
        expr: |
          max without (instance) (
            increase(ql3_task_failures_total[6h])
              / (increase(ql3_task_failures_total[6h]) + increase(ql3_task_successes_total[6h])) > 0.2
            and increase(ql3_task_failures_total[6h]) >= 3
          )
        labels: {severity: warning}
        annotations:
          summary: "Over a fifth of the Runs of {{ $labels.task }} have failed in six hours."
          command: "ql3 --project {{ $labels.project }} task stats --since 6h"

      - alert: Ql3TaskSuccessOverdue
        expr: max without (instance) (ql3_task_success_overdue) == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.task }} has not succeeded as often as it is expected to."
          command: "ql3 --project {{ $labels.project }} status"

      - alert: Ql3TaskRunningLong
        expr: max without (instance) (ql3_task_running_long) == 1
        labels: {severity: warning}
        annotations:
          summary: "A Run of {{ $labels.task }} takes longer than expected."
          command: "ql3 --project {{ $labels.project }} status"

      - alert: Ql3TaskSlowedDown
        expr: |
          max without (instance) (
            ql3_task_last_duration_seconds > 60
            and ql3_task_last_duration_seconds > 2 * (
              increase(ql3_task_duration_seconds_sum[7d]) / increase(ql3_task_duration_seconds_count[7d])
            )
          )
        labels: {severity: info}
        annotations:
          summary: "The last success of {{ $labels.task }} took over twice its mean of the week."
          command: "ql3 --project {{ $labels.project }} task stats --since 7d"

      - alert: Ql3TriggersStopped
        expr: |
          max without (instance) (
            ql3_triggers_stale + ql3_triggers_stranded + ql3_triggers_damaged + ql3_triggers_unsupported
          ) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Triggers that have stopped firing: {{ $value }}."
          command: "ql3 --project {{ $labels.project }} status"

      - alert: Ql3DueTimesMissed
        expr: max without (instance, reason) (increase(ql3_skips_total{reason="missed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Due times were missed in the last hour."
          command: "ql3 --project {{ $labels.project }} gaps"

      - alert: Ql3ChannelFailing
        expr: max without (instance) (ql3_channel_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Notices to the channel {{ $labels.channel }} do not arrive."
          command: "ql3 --project {{ $labels.project }} notify list"

      - alert: Ql3TasksUnmeasured
        expr: max without (instance) (ql3_tasks_unmeasured) > 0
        labels: {severity: info}
        annotations:
          summary: "Tasks that these rules cannot see: {{ $value }}. Raise the scrape's parameter `tasks`."
