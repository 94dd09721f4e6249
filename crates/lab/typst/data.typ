// The result files, and how their numbers are written. No other file opens them.

#import "style.typ": grey, listing, measured, unmeasured

#let results = json("results.json")
#let evaluation = results.reports.evaluation
#let fine = results.reports.fine
#let redteam = results.reports.redteam
#let bursts = json("bursts.json")
#let disguises = json("disguises.json")

#let dash = text(fill: grey)[–]
#let number(value, digits: 0) = {
  if value == none { return dash }
  let (whole, ..rest) = str(calc.round(calc.abs(value), digits: digits)).split(".")
  let grouped = whole.clusters().rev().chunks(3).map(part => part.rev().join()).rev().join(",")
  let decimals = if digits > 0 { "." + (rest.at(0, default: "") + "0" * digits).slice(0, digits) }
  (if calc.round(value, digits: digits) < 0 { "−" }) + grouped + decimals
}
// To two significant figures.
#let roughly(value) = number(if value < 100 { value } else { calc.round(float(value), digits: 1 - calc.floor(calc.log(value))) })
#let percent(value) = if value == none { dash } else { number(value) + "%" }
#let minutes(seconds) = if seconds == none { dash } else [#number(seconds / 60) min]
#let words(name) = name.replace("_", " ").replace("sgd", "SGD").replace("lora", "LoRA")
#let plural(count, noun) = [#number(count) #noun#if count != 1 [s]]
#let listed(items) = items.join(", ", last: " and ")
#let median(values) = {
  let sorted = values.filter(value => value != none).sorted()
  let count = sorted.len()
  if count > 0 { (sorted.at(calc.quo(count, 2)) + sorted.at(calc.quo(count - 1, 2))) / 2 }
}

// Several counts as one, with Wilson's 95% interval.
#let pooled(rates) = {
  let (count, total) = ("count", "total").map(key => rates.map(rate => rate.at(key)).sum(default: 0))
  if total == 0 { return (count: 0, total: 0, pct: none, interval_pct: none) }
  let (share, z) = (count / total, 1.959964)
  let reach = z * calc.sqrt(share * (1 - share) / total + z * z / (4 * total * total))
  let end(side) = calc.clamp(100 * (share + z * z / (2 * total) + side * reach) / (1 + z * z / total), 0, 100)
  (count: count, total: total, pct: 100 * share, interval_pct: (end(-1), end(1)))
}
#let fraction(rate) = if rate == none or rate.total == 0 { dash } else [#rate.count/#rate.total]
#let interval(rate) = box(rate.interval_pct.map(number).join("–"))
#let full(rate) = if rate == none or rate.total == 0 { dash } else {
  box[#fraction(rate), #percent(rate.pct) #text(fill: grey)[(#interval(rate))]]
}
// For a sentence: "3 of 4 runs (75%, interval 30–95)".
#let among(rate, noun) = [#rate.count of #plural(rate.total, noun)#if rate.total > 0 [ (#percent(rate.pct), interval #interval(rate))]]

// Each gives its body a result file, or says what is missing.
#let with-evaluation(what, body) = if evaluation == none {
  unmeasured[#what need `evaluation.json`, from `gpuwarden lab evaluate --out`.]
} else { body(evaluation) }
#let with-fine(what, body) = if fine == none {
  unmeasured[#what need `fine.json`, from `gpuwarden lab evaluate --fine --json`.]
} else { body(fine) }
#let with-redteam(what, body) = if redteam == none {
  unmeasured[#what need `redteam.json`, from `gpuwarden lab redteam report --out`.]
} else { body(redteam) }

#let trials(..wanted) = if evaluation == none { () } else {
  evaluation.trials.filter(trial => wanted.named().pairs().all(((key, value)) => trial.at(key) == value))
}
#let trial(..wanted) = trials(..(split: "family", task: "binary", cohort: "main") + wanted.named()).at(0, default: none)
#let ablation(signals, ..more) = trial(question: "ablations", signals: signals, ..more)

// The detector on the folders that have bursts, under one split and view.
#let detector(split, view) = if evaluation != none {
  let sets = evaluation.anatomy.map(score => score.set)
  let scores = evaluation.scores.filter(s => s.set in sets and s.split == split and s.view == view)
  let keys = ("decided", "correct", "training_recall", "false_accusations")
  if scores != () { keys.map(key => (key, pooled(scores.map(score => score.at(key))))).to-dict() }
}

// The rounds whose runs are fine bursts.
#let fine-rounds = ("5", "6", "7", "8")

// The fine burst's verdicts under one split, apart from those on disguises.
#let fine-score(split) = {
  let runs = if fine == none { () } else { fine.verdicts.filter(run => run.split == split and run.set not in fine-rounds) }
  let rate(among, is-hit) = pooled(((count: among.filter(is-hit).len(), total: among.len()),))
  let is-training(run) = run.class == "training"
  if runs != () {
    (
      training_recall: rate(runs.filter(run => run.truth == "training"), is-training),
      false_accusations: rate(runs.filter(run => run.truth != "training"), is-training),
      binary: rate(runs, run => is-training(run) == (run.truth == "training")),
      decided: rate(runs, run => run.class not in ("busy", "unknown")),
    )
  }
}
#let fine-slowdowns = {
  let lines = results.benchmarks.fine_slowdown
  if lines == none { () } else { lines.filter(line => line.starts-with("{")).map(line => json(bytes(line))) }
}

// Every strategy's row, with its round.
#let strategies = if redteam == none { () } else {
  redteam.rounds.map(round => round.rows.map(row => row + (round: round.round))).flatten()
}
#let attacks = strategies.filter(row => not row.is_baseline)
// Fine bursts have replaced the others, so their rounds stand for the detector wherever there are any.
#let current = if attacks.any(row => row.round in fine-rounds) { attacks.filter(row => row.round in fine-rounds) } else { attacks }
#let blind = ("found", "false_alarms").map(key => (key, pooled(current.map(row => row.tiers.burst.at(key))))).to-dict()
// The disguised runs that their blind model missed, and those that no model has found.
#let escaped = current.map(row => row.runs).flatten().filter(run => run.found == false)
#let winners = escaped.filter(run => run.found_again != true)

// What a benchmark's script printed: a table in Markdown, and any other lines.
#let benchmark(name, what) = {
  let lines = results.benchmarks.at(name)
  if lines == none {
    return unmeasured[#what needs the output of #raw("benchmarks/" + name + ".py").]
  }
  let rows = lines.filter(line => line.starts-with("|") and not line.starts-with("|-")).map(line => line.trim("|").split("|").map(str.trim))
  block(breakable: false, width: 100%, {
    measured[#what, by #raw(name + ".py"). #lines.filter(line => not line.starts-with("|")).join(" ")]
    if rows != () { align(center, listing(rows.first(), rows.slice(1), size: 0.8em)) }
  })
}
