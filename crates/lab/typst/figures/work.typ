// Figures of the corpus itself.

#import "../charts.typ": *
#import "../data.typ": *

#let classes = ("training", "inference", "hpc", "mining", "rendering", "video", "idle")
#let used(study) = study.runs.filter(run => run.source != none)
// The corpus proper, without the logs and outside runs that are scored beside it.
#let own(study) = {
  let runs = used(study).filter(run => run.role != "test" and "bursts" in run.cohorts)
  if runs == () { used(study) } else { runs }
}
#let families(runs) = runs.map(run => run.family).dedup().len()
// A run whose name is not unique goes by its path.
#let titled(run) = words(run.run.split("/").last().trim(".parquet", at: end))
#let example(class) = bursts.rev().find(view => view.class == class and view.anatomy.phases != ())

#let census(study) = listing(
  ([Class], [Runs], [Families], [Stand-ins], [Gated by a calibration]),
  classes.map(class => own(study).filter(run => run.class == class)).filter(runs => runs != ()).map(runs => (
    runs.first().class, number(runs.len()), number(families(runs)),
    number(runs.filter(run => run.stand_in).len()), number(runs.filter(run => run.calibration != none).len()),
  )),
)

// The runs that have the slow signals, by class.
#let summaries(study) = {
  let names = own(study).map(run => run.run)
  let whole = study.workloads.filter(run => run.run in names and "power_draw_w" in run.means)
  classes.map(class => whole.filter(run => run.class == class)).filter(runs => runs != ())
}

#let levels(study) = {
  let signals = (
    gpu_utilization_pct: [Utilisation, %], power_draw_w: [Power, W], sm_active_pct: [SM active, %],
    tensor_active_pct: [Tensor, %], dram_active_pct: [DRAM, %],
  )
  let spread(runs, signal) = {
    let values = runs.map(run => run.means.at(signal, default: none)).filter(value => value != none)
    if values == () { dash } else [
      #number(median(values)) #text(fill: grey)[(#number(calc.min(..values))–#number(calc.max(..values)))]
    ]
  }
  if summaries(study) != () {
    let row(runs) = (runs.first().class, number(runs.len()), signals.keys().map(signal => spread(runs, signal)))
    listing(([Class], [Runs], ..signals.values()), summaries(study).map(row))
  }
}

#let heatmap(study) = if summaries(study) != () {
  let signals = (
    gpu_utilization_pct: [Util.], sm_active_pct: [SM], sm_occupancy_pct: [Warps], tensor_active_pct: [Tensor],
    fp32_active_pct: [FP32], fp64_active_pct: [FP64], int_active_pct: [Integer], dram_active_pct: [DRAM],
    power_draw_w: [Watts], pcie_rx_mbps: [PCIe in, MB/s],
  )
  let mean(run, signal) = run.means.at(signal, default: none)
  let groups = summaries(study)
  let tops = signals.keys().map(signal => calc.max(1, ..groups.flatten().map(run => run.means.at(signal, default: 0))))
  let cell(run, (signal, top)) = table.cell(
    fill: if mean(run, signal) != none { accent.transparentize(100% - 60% * mean(run, signal) / top) }, number(mean(run, signal)),
  )
  listing(
    ([Workload], ..signals.values()), columns: (auto,) + (4.4em,) * 9 + (auto,), size: 0.64em, leading: 0.29em,
    groups.map(runs => (
      subhead(signals.len() + 1, runs.first().class),
      runs.map(run => (titled(run), signals.keys().zip(tops).map(column => cell(run, column)))),
    )),
  )
}

// Of each class, the run whose power is the median one.
#let series(study) = if summaries(study) != () {
  let signals = (gpu_utilization_pct: [Utilisation], power_draw_w: [Power], tensor_active_pct: [Tensor activity])
  let middle(runs) = runs.sorted(key: run => run.means.power_draw_w).at(calc.quo(runs.len(), 2))
  let runs = summaries(study).map(middle)
  let values(run, signal) = run.series.at(signal, default: ())
  let top(signal) = calc.max(100, ..runs.map(run => values(run, signal)).flatten().filter(value => value != none))
  let cell(run, signal) = box(fill: rgb("#f3f5f7"), trace(values(run, signal), top(signal), 10em, 2em))
  let row(run) = ([#run.class \ #text(fill: grey, titled(run))], signals.keys().map(signal => cell(run, signal)))
  listing(([Run], ..signals.values()), runs.map(row), words: 4)
}

#let components(study, ..size) = if study.map != none {
  let series = classes.map(class => (name: class, points: study.map.points.filter(point => point.class == class)))
  let titles = ("First", "Second").zip(study.map.variance_pct).map(((which, pct)) => [#which component, #percent(pct)])
  scatter(series.filter(one => one.points != ()), titles, ..size)
}

#let bottlenecks(study) = listing(
  ([Work], [Said to be held back by], [What holds the others back], [Runs that agree]),
  study.bottlenecks.map(kind => {
    let others = kind.measured.values().filter(found => found not in kind.expected)
    let counts = others.dedup().sorted().map(found => [#found (#others.filter(other => other == found).len())])
    (kind.work, kind.expected.join(" or "), if counts == () { dash } else { counts.join(", ") }, fraction(kind.agreement))
  }),
  words: 3,
)
