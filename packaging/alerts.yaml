# Prometheus alerts for one cluster of masters, scraped as the job "brine".
groups:
  - name: brine
    rules:
      - alert: BrineHasNoLeader
        expr: absent(brine_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: 'No master leads, so nothing starts. `brine status` says why.'}
      - alert: BrineMasterIsDown
        expr: up{job="brine"} == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: '{{ $labels.instance }} does not answer.'}
      - alert: BrineMasterIsBehind
        expr: max by (master) (brine_master_catching_up) == 1
        for: 15m
        labels: {severity: warning}
        annotations: {summary: '{{ $labels.master }} lacks part of the journal. Stop no other master.'}
      - alert: BrineConfigsDiffer
        expr: max by (master) (brine_master_config_differences) > 0
        for: 1h
        labels: {severity: warning}
        annotations: {summary: 'A failover to {{ $labels.master }} would change settings. `brine status` names them.'}
      - alert: BrineLeaderKeepsChanging
        expr: sum(increase(brine_terms_total[30m])) > 3
        labels: {severity: warning}
        annotations: {summary: Masters keep stepping down. Their logs say why.}
      - alert: BrineJournalIsSlow
        expr: histogram_quantile(0.9, rate(brine_journal_write_seconds_bucket[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Every batch waits for slow writes. Check the masters' disks and the network between them.}
      - alert: BrineRetentionIsCutShort
        expr: increase(brine_retention_cuts_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: 'Records of {{ $labels.what }} go before their time. `brine status` says what to raise.'}
      - alert: BrineMinionsAreDown
        expr: brine_minions_up < 0.9 * brine_minions
        for: 15m
        labels: {severity: warning}
        annotations: {summary: 'Over a tenth of the minions are down. `brine minions` names them.'}
      - alert: BrineQueueIsBackedUp
        expr: brine_jobs{status="queued"} > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: 'Jobs have been waiting for a place. `brine queue list` shows what runs.'}
      - alert: BrineJobsHaveFailed
        expr: sum(increase(brine_jobs_ended_total{status="error"}[15m])) > 0
        labels: {severity: info}
        annotations: {summary: 'Jobs have failed. `brine jobs list --status error` names them.'}
      - alert: BrineSiteIsUnreachable
        expr: brine_sites_unreachable > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: 'No relay of a site is connected. `brine sites list` names it.'}
      - alert: BrineRelayIsDown
        expr: brine_relays_down > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: 'A relay is not connected. `brine sites list` names it.'}
      - alert: BrineCleanupsArePending
        expr: brine_cleanups_pending > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: 'Jobs have left machines out of service. `brine cleanups list` names them.'}
      - alert: BrineScheduledJobHasFailed
        expr: brine_schedules_failed > 0
        labels: {severity: warning}
        annotations: {summary: 'The latest job of a schedule has failed. `brine schedules list` names it.'}
      - alert: BrineScheduleWasMissed
        expr: brine_schedules_missed > 0
        labels: {severity: warning}
        annotations: {summary: 'A schedule has missed a time. `brine schedules list` says why.'}
      - alert: BrineSchedulesArePaused
        expr: brine_schedules_paused > 0
        for: 1d
        labels: {severity: info}
        annotations: {summary: 'Schedules are paused, as after a restore. `brine schedules list` names them.'}
      - alert: BrineTriggerHasStopped
        expr: brine_trigger_stopped == 1
        labels: {severity: warning}
        annotations: {summary: '{{ $labels.trigger }} has stopped. `brine triggers list` says why.'}
      - alert: BrineNotificationsAreBackedUp
        expr: min_over_time(brine_notifications_waiting[15m]) > 0 and delta(brine_notifications_waiting[15m]) >= 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: 'The backlog of {{ $labels.notifier }} does not shrink. `brine notifiers list` says why.'}
      - alert: BrineNotificationsWereDropped
        expr: increase(brine_notifications_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: '{{ $labels.notifier }} has dropped notifications. Mend its receiver.'}
