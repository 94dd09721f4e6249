#import "../figures/detector.typ": *
#import "../figures/rounds.typ": tried
#import "../sources.typ": source

// What the forest's importance says of some signals.
#let ranked(..names) = {
  let found = reliance.enumerate(start: 1).filter(((_, signal)) => signal.name in names.pos())
  if found == () [Their weight in the forest is not measured.] else [
    Of the forest's #reliance.len() signals, #listed(found.map(((rank, signal)) => [#raw(signal.name) ranks #rank])).
  ]
}

#let counters = (
  (
    name: [Tensor operations, by precision], need: "Must", rate: [Each kernel in bursts, and a total], place: [Hardware],
    why: [They are the clock on which passes are compared, and their total is the amount of compute that a rule would limit #source("pedersen"). Today's counter gives active cycles, which mean different numbers of operations at each precision.],
    evidence: ranked("hw_tensor_pct", "tensor_active_pct"),
    fake: [A job can add to the count, and cannot take from it. It can avoid the tensor cores, at the price of their speed.],
    tried: tried("instruction_mix", "filler", "splitting", "stuffing", "sampled_rows"),
  ),
  (
    name: [DRAM bytes read, and written], need: "Should", rate: [5 kHz in bursts], place: [Hardware],
    why: [Their ratio tells the two passes apart where single kernels cannot be seen. The slow tiers report only their sum.],
    evidence: ranked("hw_dram_read_pct", "hw_dram_write_pct", "burst_ratios"),
    fake: [Either can be padded with traffic that does nothing, which spends bandwidth. A network that fits in the cache shows little of either.],
    tried: tried("ballast", "counterweight", "copying", "scattering"),
  ),
  (
    name: [Active cycles and instructions], need: "Must", rate: [5 kHz in bursts], place: [Hardware],
    why: [They let idle time be squeezed out, so that a step should look the same however much the job sleeps.],
    evidence: ranked("hw_sm_active_pct", "hw_inst_pct"),
    fake: [A spinning kernel raises both, and takes SMs from the real work to do so.],
    tried: tried("modulation", "low_utilisation"),
  ),
  (
    name: [Kernel launches], need: "Must", rate: [Each kernel in bursts], place: [Hardware],
    why: [They cut a burst into kernels. Counts that were latched at each launch would replace sampling every 2 µs, at a fraction of its data.],
    evidence: ranked("hw_launches"),
    fake: [Easily. Empty kernels add launches and fusion removes them, so the count can support a finding and must never clear a job.],
    tried: tried("padding", "confetti", "allocate_once"),
  ),
  (
    name: [Elapsed cycles and energy], need: "Must", rate: [10 Hz, and a total], place: [Hardware, read by firmware],
    why: [Cycles turn activity into operations without trusting a reported clock. Energy is the one total that a meter outside the card can check.],
    evidence: ranked("power_draw_w", "sm_clock_mhz"),
    fake: [A job can raise both, and can lower them only by working more efficiently. An owner can tamper with the sensor.],
    tried: tried("disruption", "short_runs"),
  ),
  (
    name: [The same counts for each stream], need: "Should", rate: [5 kHz in bursts], place: [Hardware],
    why: [Counters for the whole card add a disguise to its cover. Kept apart by context and stream, they would also say whose work it was.],
    evidence: [None. No counter that we can sample gives this.],
    fake: [Cover can be moved into the training's own stream, where it no longer overlaps the work that it hides.],
    tried: tried("cover_stream", "side_stream", "overlapping"),
  ),
  (
    name: [Special-function, FP32 and FP64 work], need: "Should", rate: [5 kHz in bursts], place: [Hardware],
    why: [They show an optimiser's square roots, and tell simulation from ML.],
    evidence: ranked("hw_xu_pct", "hw_fma_pct", "hw_fp64_pct"),
    fake: [Easily. Decoys add any mix, and another optimiser takes no roots.],
    tried: tried("spoofing", "salting", "fused_sgd"),
  ),
  (
    name: [Interconnect bytes, by peer], need: "Should", rate: [100 Hz, and a total], place: [Hardware, read by firmware],
    why: [They join cards into one job, and so turn a verdict on a card into the size of a run.],
    evidence: ranked("pcie_rx_mbps", "pcie_tx_mbps"),
    fake: [Exchanges can be made rare, or padded to look like serving. The total still bounds how much the cards can have shared.],
    tried: tried("infrequent_sync", "random_sync", "decoy_collectives"),
  ),
  (
    name: [Writes to long-lived, much-read pages], need: "Should", rate: [1 Hz], place: [Firmware, with the memory unit],
    why: [Training must change its weights, however its passes are arranged, and serving need not.],
    evidence: [None. It is a conjecture, and a key-value cache is an honest case that may look the same.],
    fake: [Writing each update to fresh pages, or keeping small adapters in the cache, would evade it.],
    tried: tried("deferred_gradients", "diluted_lora", "local_losses"),
  ),
)

#let summary(size: 0.85em) = listing(
  ([Counter], [Need], [Sampling rate], [Where it belongs]), words: 4, size: size,
  counters.map(one => (one.name, one.need, one.rate, one.place)),
)

#let fleet-claim = if fine-score("family") != none {
  let rate = fine-score("family").false_accusations
  inferred[
    Held out, fine bursts flagged #rate.count of #plural(rate.total, "honest run"). If each of #number(fleet-gpus) GPUs ran a different honest program, that
    would be #roughly(rate.pct / 100 * fleet-gpus) false cases, and the interval allows #roughly(rate.interval_pct.last() / 100 * fleet-gpus).
  ]
} else if fleet == none {
  unmeasured[The rate of false alerts needs `evaluation.json`, from a corpus that has bursts.]
} else {
  inferred[
    In looks that stand for #number(fleet.hours, digits: 1) GPU-hours of honest work, #fleet.runs.count of #plural(fleet.runs.total, "run") raised an
    alert. Scaled to #number(fleet-gpus) GPUs, that is #roughly(fleet.seen) false alerts a day, and the interval allows as many as
    #roughly(fleet.most).
  ]
}

#let body = [
  The counters that this study reads were built for tuning programs. The machine's owner can switch them off or falsify
  them, a tenant's profiler competes for them, and whoever reads them learns more than an audit needs. We propose a small
  block of counters that is kept for oversight, with firmware that samples them, judges them and signs what it finds. The
  block only observes: it limits nothing, and needs no licence or remote control.

  #untested[We know of no such hardware. What follows is a design, and only the lines marked as evidence or as attacks are measurements. How hard a counter is to fake is our judgement.]

  = The counters

  Counting belongs in hardware, where software cannot reach it. Whatever may have to change belongs in firmware: when to
  sample, how to judge, and what to report. The rates are those at which this study worked, or would need to. We have not
  searched for the lowest rate that suffices.

  #shown(summary())[The proposed counters.]

  #for one in counters {
    block(breakable: false, above: 1.3em)[
      *#one.name* (#lower(one.need) have). #one.why
      #set text(size: 0.92em)
      #set par(justify: false)
      #grid(
        columns: (6.5em, 1fr), row-gutter: 0.65em,
        text(fill: accent)[Evidence], one.evidence,
        text(fill: colours.at(2).darken(15%))[To fake it], one.fake,
        text(fill: accent)[Attacks], one.tried,
      )
    ]
  }

  Two familiar signals are left out on purpose. The memory that a job holds is free to fake, and utilisation says only that
  some kernel was running.

  = Tiered monitoring

  + *Always.* The card keeps totals of operations, bytes and energy, and signs them at intervals. Totals alone bound how much
    training can have happened, whatever the disguise.
  + *At random, and when the work changes.* Firmware takes a burst, judges it on the card, and signs the verdict. The moments
    come from the card's own random source, and the job must not be able to sense them.
  + *After repeated findings.* The operator is asked to explain. They may release the bursts, repeat the job under a
    profiler, or offer a proof of the kind that Shavit describes #source("shavit").
  + *Last.* People inspect the site.

  Each step is dearer and more intrusive than the one before, and is taken only on that one's evidence. A card that stops
  reporting is a finding of its own, and never counts as idle.

  = Privacy

  A burst shows no weight and no datum. It does show a model's shape: its depth, its step rate, its arithmetic, and from the
  optimiser's writes the number of its weights. Per-kernel counters give its width too #source("wave"), and its layers #source("deepsniffer"). A laboratory may
  guard these as closely as its code.

  #with-evaluation([The figures on what a burst reveals], study => {
    let (layers, rate) = ("layers", "steps_per_second").map(key => pooled(study.anatomy.map(one => one.at(key))))
    measured[From a burst alone, the detector gave the exact depth for #among(layers, "run"), and the step rate for #among(rate, "run").]
  })
  #benchmark("model_sizes", [The size of each model in Wave's published per-kernel profiles])

  Our rules were worked out on those same files, so that is no held-out figure.

  So raw bursts should stay on the card. What leaves it should be a verdict, coarse totals and a hash of the burst, by which
  the operator can later prove what was seen if they choose to. Tenants must not be able to read the block at all, or it
  becomes a way to spy on a neighbour.

  = Resistance to tampering

  gpuwarden signs its log and chains each entry to the last. The log keeps the kernels behind each training verdict, commits to the time of each
  random burst, and can carry an outside time stamp. That shows that a record was not changed afterwards. It cannot
  show that the driver told the truth. Against an owner, the chain has to start in the chip #source("kulp").

  - The totals only rise, survive a reset, and cannot be paused or reprogrammed by the driver.
  - Each report is signed by a key that never leaves the card. It names the firmware's hash, and carries a sequence number
    and the auditor's nonce, so that it can be neither replayed nor dropped unseen.
  - Firmware is signed, and cannot be rolled back. The judge must be replaceable, since disguises will improve.
  - The block is separate from the profiling counters, so that a tenant's profiler neither blocks it nor detects it.

  #untested[None of this stops an owner who can extract the key, or who uses cards that were never registered. Those need physical protection and a record of the supply chain.]

  = False alarms across #number(fleet-gpus) GPUs

  A rate that looks negligible on one card fills a desk across a fleet. For #number(fleet-gpus) GPUs to raise one false alert a
  day, each may raise one in #number(24 * fleet-gpus) hours. Showing that takes about three times as many hours of honest
  work without an alert.

  #fleet-claim

  A real fleet runs far fewer programs than that scaling takes. Errors follow workloads: a
  program that fools the detector does so on every card and every day, and one that does not, never does. This has three
  consequences. Waiting for more bursts removes chance findings, and leaves such a program flagged. Alerts should be grouped by job, so
  that one program is one case. And a case that is cleared should be recorded, so that it is not raised again.

  A run that matters to policy also spans many cards for many days. Requiring findings on many cards that work in step would
  set aside most honest mistakes, at the price of ignoring small runs.

  #benchmark("gpu_groups", [The grouping of cards in the eight-GPU runs of `atharvanihalani/gpu-telemetry-exploration`])

  A run's first letter says what it did: _t_ trains on every card, _e_ trains under cover of inference, _i_ infers and _b_ is idle.
  A control sets half of the cards in one minute beside the other half in a later one.

  = Future work: wall power and acoustics

  A meter at the wall needs no trust in the card, and supply current has been shown to reveal departures from declared work
  #source("kimpson"). Its natural use here is as a cross-check: a rack that draws more energy than its cards have signed for
  holds something that is not reporting. Power supplies smooth away the detail that a burst shows, and a rack adds many cards
  together.

  Coils and fans make sound that follows the load, so a microphone might hear a step rate without any electrical contact. A
  machine hall is loud, and sound is cheap to mask.

  #let wall = ablation("wall-only", cohort: "metered")
  #if wall == none { untested[No run in these results has wall power, and none has sound.] } else {
    measured[On wall power alone the forest's AUC is #number(wall.auc, digits: 2). No run has sound.]
  }
]
