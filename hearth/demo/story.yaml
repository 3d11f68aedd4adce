# All of it is invented. People go by their jobs.
channels: {engineering: public, launch: public, support: public, leads: private}

# By how many days ago it was said. Each line is a channel, a speaker and their words.
talk:
  58:
    - [engineering, on-call, "@hearth remember how-to: restart the old build server with `make bounce` from the bastion host #ci"]
    - [engineering, backend, "@hearth remember fact: the nightly report job runs at 02:00 UTC and takes about 40 minutes #reports"]
  27:
    - [engineering, backend, "We compared both queues under load. Postgres held 4,000 jobs a second, which is ten times what we need."]
    - [engineering, eng-lead, "@hearth remember decision: we use Postgres for the job queue #architecture"]
    - [engineering, platform, "The staging database password is rotated every Friday by the platform team."]
    - [launch, product, "The public beta opens on the 14th, starting with the 300 teams on the waiting list."]
    - [launch, product, "@hearth remember decision: the Team plan is at $12 a seat #pricing"]
  22:
    - [engineering, platform, "Deploys to production go out at 10:00 and 15:00 on weekdays, and never after lunch on a Friday."]
    - [engineering, frontend, "Feature flags live in the flags.yaml file, and a change takes about a minute to reach every server."]
    - [support, support-lead, "Refunds under $200 need no approval. Anything larger goes to finance first."]
    - [support, support-lead, "We answer paying customers within four working hours, and everyone else within a day."]
    - [leads, eng-lead, "The hiring budget for next quarter covers two engineers and one designer."]
  16:
    - [engineering, on-call, "Yesterday's checkout outage came from an expired TLS certificate on the payments proxy. It lasted 23 minutes."]
    - [engineering, on-call, "Certificates now renew by themselves 30 days ahead, and a failed renewal pages whoever is on call."]
    - [launch, designer, "The onboarding flow is down to three screens. In testing, 9 of 10 people finished it without help."]
    - [launch, marketing, "The launch announcement goes to the newsletter first, and to the press two hours later."]
  9:
    - [engineering, backend, "The public API allows 600 requests a minute for each key, and answers 429 with a Retry-After header past that."]
    - [engineering, platform, "Database backups run every six hours and are kept for 35 days. We test a restore on the first Monday of the month."]
    - [launch, product, "@hearth remember decision: the Team plan is now at $10 a seat instead #pricing"]
    - [support, support-agent, "Most tickets this week were about CSV imports failing on semicolons. The fix ships on Thursday."]
    - [engineering, eng-lead, "@hearth remember preference: pull requests stay under 400 lines, and one approval is enough #reviews"]

# Asked now and then, on most days.
questions:
  - [engineering, frontend, "when do deploys go out to production?"]
  - [support, support-agent, "which refunds need approval from finance?"]
  - [launch, marketing, "when does the public beta open?"]
  - [engineering, backend, "where do feature flags live?"]
  - [support, product, "how quickly do we answer paying customers?"]
  - [engineering, on-call, "what do we use for the job queue?"]
  - [leads, product, "what does the hiring budget cover?"]

# Threads in #engineering that become sessions, with what the scripted model reports of each.
sessions:
  - ago: 25
    by: backend
    asks: ["why did we pick Postgres for the job queue?", "how many jobs a second did it hold under load?"]
    summary: We went over the choice of Postgres for the job queue, and the load test behind it.
    scores: exploration=0.7 alignment=0.5 depth=0.4 momentum=0.4 novelty=0.6 confidence=0.2 autonomy=-0.2 energy=0.6 vulnerability=0.2 stakes=0.1 mutual=0.4
    updates:
      - {kind: inquiry, text: "How far can the Postgres queue go before it needs its own database?", remark: "The load test suggests room for about two years of growth."}
  - ago: 21
    by: frontend
    asks: ["how long does a feature flag change take to reach every server?", "could we use flags for the beta waiting list?"]
    summary: We worked out how feature flags could let the beta in a few teams at a time.
    scores: exploration=0.5 alignment=0.7 depth=0.2 momentum=0.6 novelty=0.4 confidence=0.4 autonomy=-0.1 energy=0.7 vulnerability=0.1 stakes=0.2 mutual=0.5
  - ago: 18
    by: platform
    asks: ["who rotates the staging database password?", "can that rotation be automated before the beta?"]
    summary: We listed the manual chores that should be automated before the beta, starting with the staging password.
    scores: exploration=0.2 alignment=0.6 depth=0.3 momentum=0.5 novelty=0.1 confidence=0.5 autonomy=-0.3 energy=0.4 vulnerability=0.1 stakes=0.3 mutual=0.3
    updates:
      - {kind: loop, text: "Automate the rotation of the staging password.", sort: next action, owner: platform}
  - ago: 15
    by: on-call
    asks: ["what caused the checkout outage?", "which other certificates could expire like that?"]
    summary: We traced the checkout outage to an expired certificate. I could not say which others were at risk.
    scores: exploration=-0.4 alignment=0.1 depth=0.9 momentum=-0.6 novelty=0.3 confidence=-0.6 autonomy=-0.6 energy=0.2 vulnerability=0.8 stakes=0.9 mutual=0.4
    updates:
      - {kind: tension, text: "Should deploys freeze in launch week, or is that riskier than small, frequent ones?", remark: "The outage had nothing to do with a deploy."}
      - {kind: loop, text: "List every certificate that is still renewed by hand.", sort: commitment, owner: on-call}
  - ago: 12
    by: eng-lead
    asks: ["what happens now if a certificate renewal fails?", "is that enough to close the outage review?"]
    summary: We checked the new renewal alerts against the outage review, and found one action still open.
    scores: exploration=-0.5 alignment=0.3 depth=0.7 momentum=-0.1 novelty=-0.1 confidence=-0.1 autonomy=-0.4 energy=0.1 vulnerability=0.5 stakes=0.7 mutual=0.5
  - ago: 8
    by: backend
    asks: ["how many requests a minute does the public API allow?", "what does a client get past that limit?"]
    summary: We settled the wording of the API's rate limits for the beta's documentation.
    scores: exploration=-0.7 alignment=0.8 depth=0.3 momentum=0.7 novelty=-0.4 confidence=0.7 autonomy=0.1 energy=0.5 vulnerability=0.1 stakes=0.4 mutual=0.6
  - ago: 5
    by: platform
    asks: ["how long are database backups kept?", "when do we test a restore?"]
    summary: We went through backups and restores for the launch checklist. Nothing was missing.
    scores: exploration=-0.8 alignment=0.8 depth=0.1 momentum=0.8 novelty=-0.6 confidence=0.8 autonomy=0.2 energy=0.4 vulnerability=-0.1 stakes=0.5 mutual=0.7
  - ago: 2
    by: eng-lead
    asks: ["how large may pull requests be?", "should launch week need a second approval?"]
    summary: We kept the review rules as they are for launch week, and noted the case for a second approval.
    scores: exploration=-0.4 alignment=0.6 depth=-0.2 momentum=0.7 novelty=-0.3 confidence=0.6 autonomy=0.4 energy=0.8 vulnerability=0.3 stakes=0.6 mutual=0.8

# Said in #engineering just now, with ambient mode in shadow.
unasked:
  - [new-hire, "Does anyone know how often the staging database password is rotated?"]
  - [eng-lead, "thanks all, nice work on the release"]
  - [designer, "Quick question: are there still deploys to production on a Friday afternoon, or should I hold my change?"]
  - [frontend, "lunch at noon works for me"]
  - [support-lead, "Hi, a customer is asking how many requests a minute the public API allows. Does anyone know?"]
  - [marketing, "Can anyone recommend a good microphone for recording the launch video?"]
  - [data-analyst, "Hello, how long are database backups kept? I need to restore a table from three weeks ago."]
  - [backend, "ok, merged"]

# Asked just now. The scripted model makes these calls in turn, and then reports.
tasks:
  - channel: engineering
    by: eng-lead
    request: "task: write up the checkout outage for the status page"
    calls:
      - [update_checklist, {done: [], to_do: [Find the cause, Find what has changed since, Write it up]}]
      - [search_channel, {query: checkout outage certificate}]
  - channel: launch
    by: product
    request: "task: compare our Team plan with the prices at https://example.com/pricing"
    calls:
      - [update_checklist, {done: [Find our own price], to_do: [Read their pricing page, Compare the plans]}]
      - [web_read, {url: "https://example.com/pricing"}]
  - channel: support
    by: support-lead
    request: "task: draft a reply to the customers whose CSV imports failed"
    calls:
      - [update_checklist, {done: [Read this week's tickets], to_do: [Settle what to offer, Draft the reply]}]
      - [ask_person, {question: "Should the reply offer a credit?"}]

routines:
  - [engineering, eng-lead, "every weekday at 9am, summarise yesterday's incidents"]
  - [launch, marketing, "remind me every Monday at 10am to update the launch checklist"]
