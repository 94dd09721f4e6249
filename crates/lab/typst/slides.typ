// About a minute a slide.

#import "figures/detector.typ": *
#import "figures/fine.typ": fine-headline
#import "figures/rounds.typ": *
#import "figures/work.typ": census, example, levels
#import "sections/proposal.typ"
#import "sources.typ": sources

#show: common.with("Seeing the backward pass")
#set page(paper: "presentation-16-9", margin: (x: 18mm, top: 14mm, bottom: 14mm), footer: context {
  align(right, text(size: 11pt, fill: grey, counter(page).display()))
})
#set text(size: 21pt)
#set list(spacing: 1.1em)
#set enum(spacing: 1.1em)
#show heading: set text(size: 28pt, fill: accent)

// What is too tall for its slide is shrunk, since a table's length depends on the results.
#let slide(title, body) = page({
  heading(title)
  block(height: 1fr, width: 100%, above: 1em, layout(room => {
    let whole = block(width: room.width, body)
    let share = calc.min(1, room.height / calc.max(1pt, measure(whole).height))
    let fitted = scale(share * 100%, reflow: true, align(left + top, whole))
    block(width: room.width, height: room.height, align(center + horizon, fitted))
  }))
})
#let middle(body) = if body == none { unmeasured[The results hold nothing for this slide.] } else { align(center, body) }
#let by(key, name) = box(text(size: 0.8em, link(sources.at(key).url, name)))
#let aside(body) = block(above: 1.1em, text(size: 0.8em, fill: grey, body))

#page(footer: none, align(horizon)[
  #text(size: 44pt, weight: "bold")[Seeing the backward pass]

  #text(size: 25pt, fill: grey)[What a GPU's counters reveal of training, and what it costs to hide]

  #v(1em)
  The gpuwarden project
])

#slide[Was this cluster used for training?][
  - Rules about training need a check that reads neither code nor data.
  - The auditor may be allowed to read the card's counters.
  - The adversary writes the job, and may have read the detector. They do not control the driver.
  - A false positive costs more than silence, so the detector may say "cannot tell".
]

#slide[What others have done][
  - Snapshots of weights, and governance built into chips: they need new hardware. #by("shavit")[Shavit;] #by("kulp")[Kulp et al.]
  - Classifiers on NVML, read each second: cheap, and weaker on unfamiliar work. #by("rahman")[Rahman and Tajdari]
  - Per-kernel counters: they give a model's size, and slow it many times over. #by("wave")[Wave]
  - Supply current: it needs no trust in the driver, but a probe on each card. #by("kimpson")[Kimpson]

  #aside[We try the ground between: counters every few microseconds, for a moment, from outside the job.]
]

#slide[The corpus of 5 kHz bursts][
  #with-evaluation([The corpus's counts], study => middle(census(study)))
  #aside[Each training workload is planned with a twin that only goes forward. Miners and renderers are stand-ins.]
]

#slide[Can a level tell them apart?][
  #with-evaluation([The corpus's levels], study => middle(levels(study)))
  #aside[Medians over runs, with the lowest and the highest.]
]

#for (class, title) in (("training", [Training, at 5 kHz]), ("inference", [Inference, at 5 kHz])) {
  let view = example(class)
  if view != none {
    slide(title)[
      #middle(burst(view, width: 33em))
      #aside[#raw(view.run) on an #view.card. The phases are marked from the counters alone.]
    ]
  }
}

#slide[Look for the structure of backpropagation][
  + Read four counters every 2 µs, and cut them into kernels.
  + Each forward GEMM has two twins of its size, in reverse order.
  + A network tags each kernel: forward, backward or update.
  + Flag a job only when two bursts show a backward pass that trains.
  + Keep those kernels in a signed log, for others to judge again.

  #aside[Every figure holds out whole families of work, counts runs, and treats an abstention as a miss.]
]

#slide[How often it is right][#fine-headline]

#slide[Without fine bursts, beside the published method][
  #with-evaluation([The detector's scores], study => [
    #headline
    #middle(text(size: 0.88em, beside-published(study, only: ("family", "sealed"))))
    #aside[The table has the runs that both can read. The published method is refitted on less data than its authors had.]
  ])
]

#slide[One learner, different signals][#with-evaluation([The forest's scores], _ => middle(ablations))]

#slide[Accuracy against overhead][
  #set text(size: 18pt)
  #middle(against-overhead)
  #aside[A forest on each tier alone, on the runs that have all four. They are too few to order the accuracies. `kernels` is Nsight Compute. The last row has its own, sealed runs.]
]

#slide[Attacking it][
  #for (round, what) in (("1", [From outside]), ("6", [Against the twins]), ("7", [Against the hardened tagger])) [
    - *#what:* #disguises.strategies.filter(row => row.round == round and row.module != "several").map(row => words(row.name)).join(", ").
  ]
  - Rounds 2 to 4 attacked 5 kHz bursts. Round 5 ran those and round 1 against fine ones.

  #aside[Each disguise really learns, has an honest twin, and is priced against plain training. A round is scored once, by a model that has not seen it.]
]

#slide[How the rounds went][
  #with-redteam([The red team's rounds], results => [#middle(text(size: 0.9em, by-round(results))) #middle(against-aims(results))])
]

#slide[Detection against cost][
  #with-redteam([The disguises' prices], results => middle(against-cost(results, width: 38em, height: 13em)))
]

#slide[What wins][
  #with-redteam([The disguises that win], results => if escaped != () [
    #middle(text(size: 0.88em, escapes(most: 8)))
    #aside[The cheapest of the #plural(escaped.len(), "run") that were missed blind. The last model has learnt from most of them.]
  ] else if results.blind.found.total > 0 [Every disguised run was found blind.] else { middle(none) })
]

#slide[What hardware should count][#middle(proposal.summary(size: 0.75em))]

#slide[From one card to #number(fleet-gpus)][
  - Keep signed totals always, take bursts at random, and inspect last.
  - A burst shows a model's shape, so judge it on the card and send only the verdict.
  - Errors follow programs and not cards, so group alerts by job.

  #proposal.fleet-claim
]

#slide[Limits][
  - Our own workloads, on one kind of chip, and far smaller than a frontier run.
  - Our own disguises, three runs each, and seldom combined.
  - Learning that uses only forward passes has no mirror to find.
  - Whoever controls the driver can falsify all of it.
]

#slide[What follows for policy][
  - A finding is a reason to ask, and silence does not clear a cluster.
  - An assurance should state the price of the cheapest disguise that won.
  - Amounts of compute are easier to verify than kinds of work.
  - Between parties who distrust each other, the counters must be signed in the chip.

  #aside[These are judgements. The report keeps them apart from its measurements.]
]
