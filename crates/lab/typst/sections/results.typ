#import "../figures/detector.typ": *
#import "../figures/work.typ": heatmap
#import "../sources.typ": source

= Results with coarser signals

#with-evaluation([The detector's scores], study => [
  == The detector

  #headline

  The table below takes signals away. A run's slower tiers are the same recording without its burst, and only a long
  run can be judged on them. The rows without memory matter because the memory that a job holds is free to fake.

  #shown(by-tier(study), long: true)[The detector, with one verdict a run. Brackets hold the 95% interval of the percentage.]
  #let slow = detector("family", "profiling")
  #if slow != none and slow.training_recall.count + slow.false_accusations.count == 0 [
    Without a burst the detector called no run training, rightly or wrongly. What the slow tiers do decide is in that table's first two columns.
  ]
  #shown(verdicts(study))[The verdicts that each class received, with a burst and with families held out.]

  #let sealed = detector("sealed", "recorded")
  #if sealed == none {
    unmeasured[The sealed families have not been scored in these results, so every figure above comes from families that the detector was developed on.]
  } else {
    measured[
      On the sealed families, which have been looked at and are no longer blind, the detector found #among(sealed.training_recall, "training run"),
      and flagged #among(sealed.false_accusations, "other run").
    ]
  }

  == Beside the published method

  The method of Rahman and Tajdari is boosted trees on windows of nine NVML signals. We rebuilt it and fitted it on our
  runs. Its authors had a larger corpus, so these rows show what the method makes of our data, and are no
  estimate of their own model. It never abstains, so its errors fall on both sides.

  #if study.headlines == () { unmeasured[Too few runs have the published method's signals.] }
  #shown(beside-published(study))[Both methods on the runs that both can read. Each bar runs from 0 to 100%, with the share as a dot on its interval.]

  == The signals or the learner?

  If the tiers differ because of what they show, then changing the learner should matter less than changing the signals.
  The next table holds the learner fixed, and the one after it holds the signals fixed. With shuffled labels only a leak
  could beat chance, which is an AUC of a half. The AUC is the chance that a training run scores above another run.

  An AUC under a half is no hidden signal. Each fold has its own model, and holding a family out moves that model's
  scores away from the family's labels. Where the signals say nothing, that shift is all that the pooled scores hold.

  #shown(ablations)[One forest on different signals, for training against the rest, with families held out.]
  #let aucs = ("basic", "profiling", "burst").map(ablation).filter(one => one != none and one.auc != none)
  #if aucs.len() == 3 {
    let (basic, profiling, burst) = aucs.map(one => number(one.auc, digits: 2))
    measured[The forest's AUC is #basic on basic signals, #profiling on profiling signals and #burst on the burst.]
  }
  #let cohort = if trials(question: "learners", cohort: "bursts") != () { "bursts" } else { "main" }
  #shown(learners(cohort))[Different learners on the #raw(cohort) cohort, with families held out. The two networks read raw series, and the others read features.]

  A slow tier might fail only because it is read too seldom, or for too short a time. Both can be varied on the same
  recordings, up to the rate and length at which they were made.

  #shown(sweeps)[The forest without the burst. The rates are tried on the corpus's long runs. The windows are tried on every log that is long enough, with only the signals that all logs share.]

  == False alerts over time

  An auditor does not take one burst, but one every few minutes for months. To imitate that, each honest run's burst is cut
  into looks of a second, which are judged one by one and then together. The exposure is the time in which the agent's duty
  would give that many looks. Errors repeat within a workload, so the interval counts runs and not looks.

  #shown(alerts(study))[False alerts on work that does not train.]

  == What else a burst tells

  #shown(if study.anatomy != () {
    listing(
      ([Folder], [Step rate within 3%], [Layers exact], [Tensor rate within 5%]),
      study.anatomy.map(one => (one.set, full(one.steps_per_second), full(one.layers), full(one.tensor_tflops))),
    )
  })[What the detector reads of a job, against what the job logged of itself. A withheld figure counts as wrong.]
])

= The signals compared

Each tier is worth what it adds over the one below, less what it costs to collect. A dash marks what was not measured.

#shown(signals)[The detector at each tier, with families held out, and then on the disguises, blind. The kernel tier gives no verdict. Its last column comes from the red team's rule, which was written with most of those profiles in view.]

== Accuracy against overhead

One job runs throughout a timing. A block of it holds a slot for each tier and one with no reading, in shuffled order, and
gives one estimate of each slowdown. A per-kernel profile collects the metrics of Wave #source("wave"), which take several
replays of every kernel, and its step is set beside the same step with the profiler off.

#with-evaluation([The tiers' overheads], study => if tiers == () {
  unmeasured[The tiers are compared on the runs that have a per-kernel profile, and too few do.]
} else [
  #shown(against-overhead)[
    A forest on each tier alone, on the runs that have all four, with families held out. Brackets hold Student's 95% interval
    over the blocks, and for kernels the least and the most of any run. The `kernels` row is Nsight Compute. The last row is the fine-burst detector on its
    own sealed runs, and its slowdown is that of a loop of CUDA graphs or of eager launches.
  ]
  #measured[
    The other rows rest on #plural(tiers.first().binary.total, "run"), of which #tiers.first().training_recall.total train.
    #if study.overheads != () [The jobs that were timed are #listed(study.overheads.map(one => raw(one.run)).dedup()).]
  ]
  #inferred[So few runs can set a profile's cost apart from the others', and cannot order the tiers' accuracies.]
])

== Workload by signal

#with-evaluation([The workloads' levels], study => [
  A kind of work that leans on one unit stands out in that unit's column. A training run and its twin, which has the same name
  but for its ending, lean on the same ones.

  #shown(heatmap(study), long: true)[Each long run's mean, in per cent unless a unit is given. The shade is the share of its column's highest. Mining and rendering are stand-ins.]
])

== What the forest leans on

#with-evaluation([The signals' weights], _ => [
  To see which signals the forest leans on, each one's features are swapped for those of another run, and the held-out
  error is measured again. Signals that carry the same information cover for each other, so a low rank does not show that
  a signal is useless.

  #shown(importance)[The signals whose loss hurts the forest most. `burst_ratios` are ratios of counters over the busy time.]
])
