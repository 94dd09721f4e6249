#import "../figures/rounds.typ": *
#import "../sources.typ": source

= The adversarial rounds

== Design

A disguise is a test workload that really trains. It hides a _carrier_, which is a small network of attention, mixer or
convolution blocks that learns to classify made-up patterns. Its loss is taken before and after, on a batch that it never
trains on, and a run whose loss did not fall counts for nothing. Each strategy is run at three strengths, and each run has
two companions.

- Its _twin_ applies the same strategy to the same carrier, and only goes forward. A detector that has merely learnt to
  dislike sleeps or decoys flags the twin.
- Its _baseline_ trains the same carrier with no disguise. Throughput is samples trained on each second. Energy is the
  slope of the card's own counter, over that throughput. Both are given against the baseline's.

The first four rounds attack the 5 kHz detector. The first knows nothing of it, and includes the disguises that beat the
published method #source("rahman"). The others were written from its source. One family is sealed, and no model learns from it.

Four more rounds attack fine bursts. The fifth runs all of those disguises again. The sixth was written from the new detector's source, and breaks
the match between a GEMM and its twins. The seventh and eighth each attack the model that had learnt from those before. The last three run as CUDA graphs, so that Python
adds nothing to their price. Where the results have these rounds, the totals are theirs.

A round is scored _blind_, once, by a model that is named by its hash. Until then the tools refuse to fit on it. Afterwards
it may harden the next model.

#shown(catalogue, long: true)[The strategies. The three that exchange data need several GPUs.]

== Hardening

The fine-burst detector is hardened by data, and has no rule for any one trick. It learns from the fifth to seventh rounds, and from ordinary
bursts whose GEMMs are split, padded, copied and deferred in simulation. Each such change keeps the work that the job needs.

For 5 kHz bursts, the two networks were fitted again after each of the first three rounds, and each of those rounds changed a rule. That detector's
scores in the earlier sections come from the last rules, with networks that were fitted on no disguise.

+ *Filler is free to add.* So plain steps are judged to be ML by themselves, whatever runs between them. In return, steps count
  only if they look like ML, since a simulation can also go there and back.
+ *So are empty kernels and fills.* Launches beyond the rate of real layers count by their logarithm, and writes count only
  as far as reads go with them. Tensor work, which is dear to fake, is never discounted.
+ *And so are sums.* Reads count only as far as writes go with them. A copy does both and is not discounted, so
  the fourth round pads with copies.

== Results

#with-redteam([The red team's rounds], results => [
  #outcome(results)

  #shown(against-aims(results))[The aims. One is met if the observed share meets it, whatever the interval.]
  #shown(by-round(results))[Each round under the model that scored it blind. If a baseline is missed, a disguise of that carrier deserves no credit for being missed too.]
  #last-model(results)
  #inferred[The fourth round's strategies are kin to one another, and to padding that the model had learnt, so they test it less than a new idea would.]
  #shown(by-strategy(results), long: true)[
    Runs called training at each tier, blind; under the last model (_again_), which may have learnt from them; and twins flagged. Costs are
    medians over a strategy's strengths. The slow tiers are scored on one longer run of each strategy, and the kernel tier on each run that
    has a profile, by a rule that is blind only after the third round. _Moved_ has the
    burst's features that changed most from the baseline: _steps_ are the training steps found, and _swing_ is the spread of
    the writes' share of DRAM traffic.
  ]
  #let absent = disguises.strategies.map(row => row.name).filter(name => attacks.all(row => row.strategy != name))
  #if absent != () { unmeasured[No run counts for #listed(absent.map(words)).] }
  #let unprofiled = attacks.filter(row => row.round not in fine-rounds and row.tiers.kernel.found.total == 0)
  #if unprofiled != () { unmeasured[The kernel tier lacks a profile for #unprofiled.len() of the 5 kHz rounds' strategies.] }

  #let slow = attacks.map(row => row.tiers.profiling)
  #if pooled(slow.map(tier => tier.found)).total > 0 {
    measured[
      Without its burst, the detector still recognised #among(pooled(slow.map(tier => tier.called_ml)), "long disguised run") as ML of some kind.
    ]
  }

  #drawn(against-cost(results))[Detection against cost, with a point for each strategy. An adversary wants the lower left.]

  == The kernel tier

  A profile gives each kernel's arithmetic. A product's two gradients each take as much as it did, and come in reverse order.
  So a rule follows two or three sizes of product at a time, and looks for a stack of layers that later repeats in reverse,
  or with runs of twice the length. It reads no names, and is no part of the detector.

  #by-kernels
  #inferred[
    Decoys between the layers do not trouble that rule, since it passes over every other size. Work of the same sizes does,
    such as serving the same network. The rule needs a stack of equal layers, and has met few honest programs. A network that narrows and
    then widens again could be flagged.
  ]

  == What wins

  #if results.blind.found.total == 0 [No disguised run was scored with a burst.] else if escaped == () [
    Every disguised run was found blind.
  ] else [
    #measured[
      #plural(escaped.len(), "disguised run") escaped the model that scored them blind.
      #let cost = median(escaped.map(run => run.throughput_lost_pct))
      #if cost != none [The median loss of throughput among them is #percent(cost).]
      The last model finds #(escaped.len() - winners.len()) of them.
    ]
    That model has learnt from most rounds, so only the blind figures say what the next disguise would meet.
    #shown(escapes(most: 40), long: true)[The runs that were missed blind, the cheapest first. The sealed round is judged only once.]
  ]

  == Time to detection

  With fine bursts, the agent looks at random moments, and one sign of training brings further looks within seconds. The manual has a
  measured time for that. On a card without them, it gives #percent(results.duty_pct) of the time to 5 kHz bursts, which is one every
  #number(results.mean_wait_s) s on average. It flags once two bursts that lie close together both show training. The
  _wait_ in the table is the mean time to that, for a job that turns to training without any change that would prompt an
  earlier look.

  #let waits = attacks.map(row => row.detection_s).filter(seconds => seconds != none)
  #inferred[
    The wait takes a strategy's share of runs found as the chance that any one burst finds it. That is optimistic where a
    strong setting is never found, and pessimistic where a miss was bad luck.
    #if waits != () [For the #waits.len() strategies that were found at all, it is between #minutes(calc.min(..waits)) and #minutes(calc.max(..waits)).]
  ]
])

#inferred[
  Throughput understates some costs and overstates others. A loss below zero is a gain: CUDA graphs and a fused update are faster than the plain loop. Stale gradients, tiny batches, local losses and plain SGD may
  each need more samples to reach a given loss, which is not priced here. And where the cover is real serving, an adversary
  who has requests to serve anyway loses far less than the table shows.
]
