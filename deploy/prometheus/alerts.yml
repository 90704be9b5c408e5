# docs/monitoring.md gives each alert's causes and remedy. tests/deploy/alerts_test.yml tests them.
groups:
  - name: stream-bandit
    rules:
      - alert: StreamBanditPartDown
        # A stopped container leaves DNS, so a discovered job vanishes instead of failing its scrape.
        expr: |
          up{job=~"stream-bandit-.+"} == 0
          or (
            group by (job) (last_over_time(up{job=~"stream-bandit-.+"}[1d]))
            unless group by (job) (up)
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} is down."
          remedy: Read its last log lines, which name the cause, and start it again.

      - alert: StreamBanditBrokerUnreachable
        expr: stream_bandit_state{state="broker_unreachable"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} of {{ $labels.experiment }} cannot reach Kafka."
          remedy: Restore the broker or the path to it. The part carries on by itself.

      - alert: StreamBanditExperimentFailing
        # The gauge drops to 0 during each new try, which must not restart the wait.
        expr: max by (experiment) (avg_over_time(stream_bandit_experiment_failed[5m])) > 0.5
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The workers cannot run {{ $labels.experiment }}."
          remedy: Find the cause in the worker's log, then mend it, or cancel the experiment.

      - alert: StreamBanditNoProgress
        expr: |
          max by (experiment) (stream_bandit_pulls_open) > 0
          and time() - max by (experiment) (stream_bandit_last_progress_timestamp_seconds) > 30 * 60
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.experiment }} has open orders, but has not moved for 30 minutes."
          remedy: Check that a reward producer runs and has traffic, or lower --min-order.

      - alert: StreamBanditRewardsStopped
        # Defaulted pulls were served too, which covers reward producers that Prometheus does not scrape.
        expr: |
          sum by (experiment) (increase(stream_bandit_rewards_total[15m])) == 0
          and (
            sum by (experiment) (increase(stream_bandit_decisions_total{kind="learning"}[15m])) > 500
            or sum by (experiment) (increase(stream_bandit_pulls_served_total[15m])) > 500
            or sum by (experiment) (increase(stream_bandit_pulls_defaulted_total[15m])) > 500
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.experiment }} serves pulls, but no rewards arrive."
          remedy: Repair the application's reward reports. Until then, every arm is scored as a failure.

      - alert: StreamBanditRecordsRejected
        # Retries and rebalances make repeats in a healthy system, and late rewards have their own alert.
        expr: |
          sum by (experiment, topic, reason) (
            increase(stream_bandit_records_rejected_total{reason!~"duplicate|not_owner|late|late_notice"}[10m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.experiment }} skips {{ $labels.reason }} records of its {{ $labels.topic }} topic."
          remedy: Find the offset in the log, read that record, and repair its writer.

      - alert: StreamBanditRewardsLate
        expr: |
          sum by (experiment) (rate(stream_bandit_records_rejected_total{topic="rewards", reason="late"}[15m]))
          / sum by (experiment) (rate(stream_bandit_rewards_total[15m])) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of the rewards of {{ $labels.experiment }} come too late to count."
          remedy: Restart the consumer with a --reward-wait longer than the delay of a reward.

      - alert: StreamBanditArmsBacklog
        # Arms that come in batches make a backlog that shrinks most of the time, yet grows by the hour.
        expr: |
          max by (experiment) (stream_bandit_arm_records_pending)
            > max by (experiment) (stream_bandit_arm_capacity)
          and (
            max by (experiment) (deriv(stream_bandit_arm_records_pending[15m])) > 0
            or max by (experiment) (stream_bandit_arm_records_pending) > (
              max by (experiment) (stream_bandit_arm_records_pending offset 1h)
                > max by (experiment) (stream_bandit_arm_records_pending offset 2h)
            )
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Arms reach {{ $labels.experiment }} faster than it tries them."
          remedy: Give it more traffic, a smaller --min-order or a larger --memory, or publish fewer arms.
