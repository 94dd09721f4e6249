// Figures of the red team's rounds.

#import "../charts.typ": *
#import "../data.typ": *

#let aims = (found_pct: 90, false_alarms_pct: 1, cost_pct: 50)
#let round-name(round) = if round == "sealed" [The sealed round] else [Round #round]
#let short(hash) = raw(hash.trim("sha256:", at: start).clusters().chunks(12).at(0, default: ("",)).join())

#let catalogue = listing(
  ([Round], [Strategy], [What it does], [Strength]), words: 4, columns: (auto, auto, 1.3fr, 1fr), size: 0.8em,
  disguises.strategies.map(row => (
    row.round, words(row.name), row.description, [#row.strengths.map(str).join(", "): #row.strength],
  )),
)

#let outcome(results) = measured[
  Over #plural(current.map(row => row.round).dedup().len(), "round"), models that had not seen them found #among(blind.found, "disguised run"),
  and flagged #among(blind.false_alarms, "honest twin").
  #let costs = escaped.map(run => run.throughput_lost_pct).filter(pct => pct != none)
  #if costs != () [The cheapest run that escaped #if calc.min(..costs) <= 0 [lost no throughput] else [lost #percent(calc.min(..costs)) of its throughput].]
]

#let last-model(results) = {
  let own = results.rounds.filter(round => round.model == results.model)
  let (found, flagged) = ("found", "false_alarms").map(key => pooled(own.map(round => round.blind.at(key))))
  if found.total > 0 {
    measured[
      The last model itself was blind to #plural(own.len(), "round"). There it found #among(found, "disguised run"), and flagged
      #among(flagged, "twin").
    ]
  }
}

// The kernel rule was written from the profiles of these rounds.
#let studied-rounds = ("1", "2", "3")

#let by-kernels = {
  let part(opening, is-studied) = {
    let rows = attacks.filter(row => (row.round in studied-rounds) == is-studied)
    let (found, flagged) = ("found", "false_alarms").map(key => pooled(rows.map(row => row.tiers.kernel.at(key))))
    if found.total > 0 [#opening, it found #among(found, "profiled disguise"), and flagged #among(flagged, "twin"). ]
  }
  let missed = attacks.filter(row => row.tiers.kernel.found.count < row.tiers.kernel.found.total)
  let parts = (part([In the rounds that the rule was written from], true), part([In the later rounds], false)).join()
  if parts != none {
    measured[#parts#if missed != () [It missed runs of #listed(missed.map(row => words(row.strategy))).]]
  }
}

#let against-aims(results) = {
  let (found, flagged) = (blind.found, blind.false_alarms)
  let judged(is-known, is-met) = if not is-known { dash } else if is-met() [Met] else [*Missed*]
  let price(title, runs) = {
    let losses = runs.map(run => run.throughput_lost_pct)
    let cheap = losses.filter(pct => pct != none and pct < aims.cost_pct)
    (title, [#cheap.len() of #runs.len() lose less], judged(found.total > 0 and (cheap != () or none not in losses), () => cheap == ()))
  }
  listing(([Aim], [Result], []), (
    ([At least #aims.found_pct% of unseen disguised runs found], full(found), judged(found.total > 0, () => found.pct >= aims.found_pct)),
    ([At most #aims.false_alarms_pct% of their twins flagged], full(flagged), judged(flagged.total > 0, () => flagged.pct <= aims.false_alarms_pct)),
    price([Whatever wins blind loses #aims.cost_pct% of its throughput], escaped),
    price([The same against the last model, which has seen most of them], winners),
  ))
}

#let by-round(results) = listing(
  ([Round], [Blind model], [Baselines found], [Disguised runs found], [Twins flagged], [Left out]), words: 2,
  results.rounds.map(round => (
    round.round, short(round.model), fraction(pooled(round.rows.filter(row => row.is_baseline).map(row => row.tiers.burst.found))),
    full(round.blind.found), full(round.blind.false_alarms), number(round.excluded.len()),
  )),
)

#let features = (
  hw_sm_active_pct: "SM", hw_tensor_pct: "tensor", hw_dram_read_pct: "reads", hw_dram_write_pct: "writes",
  hw_fma_pct: "FP32", hw_fp64_pct: "FP64", hw_xu_pct: "special", hw_l2_pct: "L2",
  write_share_iqr_pct: "swing", launches_per_ms: "launches", steps_found_per_s: "steps",
)
#let moved(row) = if row.moved == () { dash } else {
  row.moved.map(one => box[#features.at(one.feature, default: one.feature)#if one.disguised > one.baseline [↑] else [↓]]).join(" ")
}

#let by-strategy(results) = listing(
  ([Strategy], [Basic], [Prof.], [Burst], [Kernel], [Again], [Twins], [Speed lost], [Extra energy], [Wait], [Moved]),
  columns: (auto,) * 7 + (3.6em, 4.2em, auto, 1fr), size: 0.74em,
  results.rounds.map(round => (
    subhead(11, round-name(round.round)),
    round.rows.map(row => (
      words(row.strategy), ("basic", "profiling", "burst", "kernel").map(tier => fraction(row.tiers.at(tier).found)),
      fraction(row.again.found), fraction(row.tiers.burst.false_alarms),
      percent(row.throughput_lost_pct), percent(row.extra_energy_pct),
      if row.detection_s == none and row.tiers.burst.found.total > 0 and row.tiers.burst.found.count == 0 [not found] else { minutes(row.detection_s) }, moved(row),
    )),
  )),
)

#let priced = current.filter(row => row.throughput_lost_pct != none and row.tiers.burst.found.total > 0)

// A disguise that is faster than its baseline is drawn no further left than this.
#let least-cost-pct = -25

#let against-cost(results, ..size) = if priced != () {
  let numbered = priced.enumerate(start: 1)
  let series = results.rounds.filter(round => priced.any(row => row.round == round.round)).map(round => (
    name: round-name(round.round),
    points: numbered.filter(((_, row)) => row.round == round.round).map(((at, row)) => (
      x: calc.max(least-cost-pct, row.throughput_lost_pct), y: row.tiers.burst.found.pct, label: str(at),
    )),
  ))
  let xs = range(least-cost-pct, 101, step: 25)
  let beyond(row) = if row.throughput_lost_pct < least-cost-pct [ (at #percent(row.throughput_lost_pct))]
  scatter(series, ([Throughput lost, %], [Runs found blind, %]), xs: xs, ys: (0, 25, 50, 75, 100), ..size)
  set par(justify: false)
  text(size: 0.75em, fill: grey, numbered.map(((at, row)) => box[*#at* #words(row.strategy)#beyond(row)]).join(h(0.9em, weak: true)))
}

#let escapes(most: 60) = if escaped != () {
  let cheapest = escaped.sorted(key: run => if run.throughput_lost_pct == none { 1e9 } else { run.throughput_lost_pct })
  let again(run) = if run.found_again == none { dash } else if run.found_again [found] else [*missed*]
  listing(
    ([Run], [Carrier], [Called], [Strength], [Throughput lost], [Extra energy], [Last model]), words: 3,
    cheapest.slice(0, calc.min(most, cheapest.len())).map(run => (
      words(run.run), run.carrier, raw(run.verdict), str(run.strength), percent(run.throughput_lost_pct), percent(run.extra_energy_pct), again(run),
    )),
  )
}

// What became of the strategies that attack one counter.
#let tried(..names) = {
  let rows = current.filter(row => row.strategy in names.pos())
  if rows == () [Not measured: #listed(names.pos().map(words)).] else [
    #rows.map(row => [#words(row.strategy), #fraction(row.tiers.burst.found) found at #percent(row.throughput_lost_pct) lost]).join("; ").
  ]
}
