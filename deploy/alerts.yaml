# Prometheus rules, for a scrape job named hearth.
groups:
  - name: hearth
    rules:
      - alert: HearthDown
        expr: up{job="hearth"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "hearth does not answer at {{ $labels.instance }}."}
      - alert: HearthPartDown
        expr: hearth_up == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "hearth has lost {{ $labels.part }}. `hearth doctor` names the fix."}
      - alert: HearthAnswersWaiting
        expr: min_over_time(hearth_waiting{queue="answers"}[10m]) > 20
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Answers are piling up. Look for reply.retrying and model.failed in the log."}
      - alert: HearthAnswersFailing
        expr: hearth_answers{outcome="failed"} > 2 and ignoring(outcome) hearth_answers{outcome="failed"} > ignoring(outcome) hearth_answers{outcome="answered"}
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Most questions get no answer. `hearth doctor` tests the model."}
      - alert: HearthEmbeddingStalled
        # A queue that stands still has stalled too, and its count stops at 100,000.
        expr: hearth_waiting{queue="embeddings"} > 1000 and delta(hearth_waiting{queue="embeddings"}[30m]) >= 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Embedding is falling behind, so new messages are found by keyword alone."}
      - alert: HearthNearlyOutOfFiles
        expr: process_open_fds{job="hearth"} / process_max_fds{job="hearth"} > 0.8
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "hearth is near its limit of open files."}
