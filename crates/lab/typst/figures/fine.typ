// Figures of the fine-burst detector.

#import "../data.typ": *

#let fine-headline = with-fine([The fine burst's scores], _ => measured[
  #let (blind, held-out) = ("sealed", "family").map(fine-score)
  #if blind != none [
    *Blind,* on families of work that were named before they were recorded, a fine burst found
    #among(blind.training_recall, "training run"). It flagged #among(blind.false_accusations, "other run").
  ] else [No sealed family has been scored, so there is no blind figure.]
  #if held-out != none [
    On the families that it was developed on, each held out in turn, it found
    #fraction(held-out.training_recall), and flagged #fraction(held-out.false_accusations).
    *A false alert repeats on the same job, so the rate to plan for is by job:* #number(held-out.false_accusations.pct, digits: 1)%
    of honest jobs there, and up to #number(held-out.false_accusations.interval_pct.last(), digits: 1)% within the interval.
  ]
])

#let fine-rows(title, scores) = if scores != () {
  listing(
    (title, [Training found], [Falsely called training], [Training called `inference`]),
    scores.map(score => (score.group, full(score.training_found), full(score.false_training), fraction(score.false_inference))),
  )
}

#let fine-designs(fine) = if fine.designs != () {
  listing(([Evidence], [AUC], [Training found]), fine.designs.map(one => (one.name, number(one.auc, digits: 3), fraction(one.training_found))))
}
