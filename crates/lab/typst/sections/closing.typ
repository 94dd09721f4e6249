#import "../figures/rounds.typ": *
#import "../figures/work.typ": own

= Limits

*The corpus is ours.* Its workloads were written by the authors of the detector, with random weights and data, and each runs
for seconds or minutes on a rented card. Real jobs wait for storage, save checkpoints and evaluate between epochs. Honest work
that we did not think of is the likeliest source of false positives, and differentiable simulation and adjoint solvers
really do go backward.

*One kind of chip.* Bursts were taken on Hopper cards. Other generations have other counters and other ratios of arithmetic to
bandwidth, and other vendors' cards have not been tried.

*Small jobs.* A frontier run shards each layer over many cards, and pipelines its micro-batches, so that one card sees only a
part of each pass among its neighbours' traffic. That resembles our interleaving disguise more than it does our baselines, and
an honest job of that kind might be missed without trying to hide.

*The red team is not independent.* The disguises come from the same project as the detector. Each is a few dozen lines of
PyTorch, and few combine two strategies. A determined adversary would write fused kernels, combine more, and search against
the model's weights. Three runs a strategy can show that a disguise works, and cannot show that it seldom does. Those of the early rounds that go
layer by layer wait for Python, so their prices are upper bounds. Strength and carrier change together from run to run, so their effects cannot be told apart.

*Training without a backward pass.* Evolution strategies and other methods that use only forward passes have no mirror to
find. In reinforcement learning, most of the compute is generation, which is inference by any test of structure. One
disguise learns from forward passes alone, and only its update can give it away.

*Bursts can be sensed.* A burst holds counters that a profiler also needs, and its records cross the PCIe bus, whose traffic any user can read.
One disguise watches for that and pauses. So most of the agent's random looks have no 5 kHz part to announce them, which no round has tested.

#if redteam != none and winners != () {
  let names = current.filter(row => row.runs.any(run => run in winners)).map(row => words(row.strategy))
  measured[At one strength or more, these disguises beat every model that judged them: #listed(names).]
}
#if evaluation != none {
  let ungated = own(evaluation).filter(run => run.calibration == none)
  if ungated != () {
    measured[No calibration vouches for the counters in #ungated.len() of the #plural(own(evaluation).len(), "run") of the corpus.]
  }
}

= Implications for policy

These are judgements, and none is a measurement.

#inferred[
  *A finding is a reason to ask, and no proof.* A detector that can abstain is fit to choose where an auditor looks. A penalty
  should rest on what the auditor then finds, and the operator needs a way to contest a verdict.
]
#inferred[
  *Silence does not clear a cluster.* "Not seen to train" bounds training only as far as the cheapest disguise is dear. An
  assurance should name the disguises that were tried, and what the ones that won had to pay.
]
#inferred[
  *Rules about amounts are easier to verify than rules about kinds.* A job can rearrange its operations, and cannot do them
  without their being counted. A cap on a cluster's total compute survives disguises that a ban on training does not, though it
  also binds honest inference.
]
#inferred[
  *Software is enough only where the operator is trusted.* A provider can check its tenants today. A state cannot check another
  state that way, and chips that are designed now will be in service for years, so the counters have to be asked for early.
]
#inferred[
  *Ask how a figure was obtained.* A claim of accuracy should hold out whole families of work, give false positives beside
  recall, count runs and not windows, and come with the price of evasion.
]
#inferred[
  *Monitoring needs limits of its own.* The signals that show training also show a model's shape. A mandate should say who may
  read them, and prefer verdicts that are reached on the card to traces that leave it.
]
