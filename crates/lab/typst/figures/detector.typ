// Figures of the detector and of the methods beside it.

#import "../charts.typ": *
#import "../data.typ": *

#let splits = (family: "Families held out", run: "Runs held out", sealed: "Sealed families", test: "Outside runs")
#let views = (recorded: "All recorded", profiling: "Profiling", profiling-no-memory: "Profiling, no memory", basic: "Basic", basic-no-memory: "Basic, no memory")

#let headline = {
  let score = detector("family", "recorded")
  if score == none { unmeasured[The detector's scores with a burst need a corpus that has bursts.] } else {
    measured[
      With whole families held out and a 5 kHz burst to read, the detector found #among(score.training_recall, "training run").
      It flagged #among(score.false_accusations, "other run"). Its design was settled on such runs, which flatters it.
      #let sealed = detector("sealed", "recorded")
      #if sealed != none [On its sealed families, which are no longer blind, it found #fraction(sealed.training_recall), and flagged #fraction(sealed.false_accusations).]
    ]
  }
}

#let by-tier(study, only: splits.keys()) = {
  let is-shown(score) = score.split in only and score.view in views and (score.split != "run" or score.view == "recorded")
  let groups = study.scores.filter(is-shown).map(score => (score.set, score.split)).dedup()
  let rows = groups.map(((folder, split)) => (
    subhead(5)[#folder: #lower(splits.at(split))],
    study.scores.filter(score => is-shown(score) and (score.set, score.split) == (folder, split)).map(score => (
      views.at(score.view), fraction(score.decided), fraction(score.correct),
      full(score.training_recall), full(score.false_accusations),
    )),
  ))
  listing(([Signals], [Finer than `busy`], [True, of those], [Training found], [Falsely called training]), rows)
}

#let rates-head = ([Training found], [Falsely called training])
#let rates(row) = (
  (row.training_recall, accent), (row.false_accusations, colours.at(0)),
).map(((rate, colour)) => box[#fraction(rate)#h(0.6em)#whisker(rate, colour)])

#let beside-published(study, only: splits.keys()) = {
  let signals = (recorded: "with a burst", basic: "basic signals", basic-1s: "nine signals", no-memory: "no memory")
  let rows = study.headlines.filter(row => row.split in only and row.training_recall.total > 0).map(row => (
    box[#row.method, #signals.at(row.signals, default: row.signals)], row.split, rates(row), fraction(row.abstentions),
  ))
  if rows != () { listing(([Method], [Split], ..rates-head, [Cannot tell]), rows, words: 2) }
}

#let compared(title, named) = {
  let rows = named.filter(((_, trial)) => trial != none)
  if rows != () {
    listing((title, ..rates-head, [AUC]), rows.map(((name, trial)) => (name, rates(trial), number(trial.auc, digits: 2))))
  }
}

#let ablations = compared([The forest, shown only], (
  ("Basic signals", ablation("basic")),
  ("Basic signals, without memory", ablation("basic-no-memory")),
  ("Profiling signals", ablation("profiling")),
  ("PCIe", ablation("pcie-only")),
  ("All but the burst", ablation("no-burst")),
  ("The burst", ablation("burst")),
  ("Wall power", ablation("wall-only", cohort: "metered")),
  ("Everything", ablation("all")),
  ("Everything, over shuffles of the labels", trial(question: "shuffled-labels")),
))

#let learners(cohort) = compared([Learner], trials(question: "learners", cohort: cohort, split: "family", task: "binary").map(one => (one.learner, one)))

#let sweeps = compared([Slow signals only], (
  trials(question: "rates", task: "binary").map(one => ([Read at #one.rate_hz Hz], one))
    + trials(question: "windows", task: "binary", cohort: "logs").map(one => ([A window of #one.window_s s], one))
))

#let verdicts(study) = {
  let sets = study.anatomy.map(score => score.set)
  let scores = study.scores.filter(s => s.set in sets and s.split == "family" and s.view == "recorded")
  let count(class, verdict) = scores.map(s => s.by_class.at(class, default: (:)).at(verdict, default: 0)).sum(default: 0)
  let given = scores.map(score => score.by_class.values().map(dictionary.keys)).flatten()
  let order = ("training", "inference", "ml", "hpc", "mining", "rendering", "video", "other", "busy", "idle", "unknown")
  let (columns, truths) = (given, scores.map(s => s.by_class.keys()).flatten()).map(seen => order.filter(name => name in seen))
  let cell(class, verdict) = if count(class, verdict) == 0 { dash } else { number(count(class, verdict)) }
  if scores != () {
    listing(([What ran], ..columns.map(name => raw(name))), truths.map(class => (class, columns.map(verdict => cell(class, verdict)))))
  }
}

#let reliance = if evaluation == none { () } else {
  evaluation.importance.filter(one => one.task == "binary").map(one => one.signals).flatten()
}

#let importance = if reliance != () {
  let most = calc.max(1e-9, reliance.first().brier_increase)
  listing(([Signal], [], [Rise in the Brier score]), words: 2, reliance.slice(0, calc.min(10, reliance.len())).map(signal => (
    raw(signal.name), bar(signal.brier_increase / most), number(signal.brier_increase, digits: 3),
  )))
}

#let tiers = if evaluation == none { () } else { evaluation.tiers }
#let slowdown(row) = if row.slowdown == none { dash } else {
  let (pct, interval_pct, ..) = row.slowdown
  let written = if pct >= 100 { roughly } else { number.with(digits: 2) }
  [#written(pct)% #if interval_pct != none { box(text(fill: grey)[(#interval_pct.map(written).join(" to "))]) }]
}

#let against-overhead = if tiers != () {
  let row(row) = (row.tier, slowdown(row), rates(row), number(row.auc, digits: 2), fraction(row.binary))
  let own = fine-score("sealed")
  let cost = if fine-slowdowns == () { dash } else {
    fine-slowdowns.map(one => [#number(one.slowdown_pct, digits: 1)% #text(fill: grey)[(#one.execution)]]).join(", ")
  }
  listing(
    ([Tier alone], [Slowdown while it is read], ..rates-head, [AUC], [Right]),
    tiers.map(row) + if own != none { (([fine, blind], cost, rates(own), dash, fraction(own.binary)),) },
  )
}

// Each tier, with what it needs and what the detector made of it.
#let signals = {
  let row(name, source, needs, view, tier) = {
    let own = if view != none { detector("family", view) }
    (
      strong(name), source, needs,
      if own == none { (dash,) * 3 } else { (own.decided, own.training_recall, own.false_accusations).map(fraction) },
      if tier == none { dash } else { fraction(pooled(attacks.filter(row => row.round not in fine-rounds).map(row => row.tiers.at(tier).found))) },
    )
  }
  listing(
    ([Tier], [Source], [Needs], [Finer than `busy`], [Training found], [False positives], [Disguises found]),
    words: 3, columns: (auto, auto, 1fr, 5.2em, 4.8em, 4.8em, 5.2em),
    (
      row([Basic], [NVML], [Any NVIDIA card], "basic", "basic"),
      row([Profiling], [GPM or DCGM], [Hopper, or DCGM], "profiling", "profiling"),
      row([5 kHz], [CUPTI sampling], [Access to the counters], "recorded", "burst"),
      {
        let own = fine-score("family")
        let disguised = pooled(attacks.filter(row => row.round in fine-rounds).map(row => row.tiers.burst.found))
        let scores = if own == none { (dash,) * 3 } else { (own.decided, own.training_recall, own.false_accusations).map(fraction) }
        (strong[Fine], [CUPTI sampling], [The same, and no A100], scores, fraction(disguised))
      },
      row([Kernel], [Nsight Compute], [To launch the job], none, "kernel"),
      row([Wall], [A power meter], [Access to the rack], none, none),
    ),
  )
}

#let alerts(study) = if study.alerts != () {
  listing(
    ([Folder], [Looks that show a step], [Runs flagged], [Exposure, hours], [Alerts a GPU-hour]),
    study.alerts.map(score => (
      score.set, fraction(score.looks), fraction(score.runs), number(score.gpu_hours, digits: 1),
      [#number(score.per_gpu_hour, digits: 2) #if score.per_gpu_hour_interval != none {
        text(fill: grey)[(#score.per_gpu_hour_interval.map(number.with(digits: 2)).join("–"))]
      }],
    )),
  )
}

#let fleet-gpus = 100000
// Flagged runs, and the top of their interval, as alerts a day in the whole fleet.
#let fleet = if evaluation != none and evaluation.alerts != () {
  let (runs, hours) = (pooled(evaluation.alerts.map(one => one.runs)), evaluation.alerts.map(one => one.gpu_hours).sum())
  let daily(pct) = pct / 100 * runs.total / hours * 24 * fleet-gpus
  if runs.total > 0 { (runs: runs, hours: hours, seen: daily(runs.pct), most: daily(runs.interval_pct.last())) }
}
