#import "../figures/work.typ": *

= Method

== Tiers of signals

The _basic_ tier is what NVML reports on any card: utilisation, memory, power, clocks and PCIe traffic. The _profiling_
tier adds the activity of the SMs, the tensor cores, DRAM and each kind of arithmetic. Both are cheap enough to read all
the time. A _burst_ is a moment of hardware counters, taken through CUPTI by a process other than the job. It has a part at 5 kHz, and a
_fine_ part that reads four counters as little as 2 µs apart, and so shows each kernel.
The _kernel_ tier is a profile of a few steps under Nsight Compute, which has to launch the job itself.

No verdict uses the name of a process, a kernel or a file, since a job chooses those. Nor does one use which columns a
log has, or how often it was written, since in published logs those give the class away.

== What a burst shows

Backpropagation has a structure that no choice of network removes. The backward pass visits the layers of the forward
pass in reverse. At each it does about twice the arithmetic, once for the gradient of the inputs and once for that of the
weights. And it reads back the activations that the forward pass wrote, so it reads more for each byte that it writes.

#for (class, remark) in (
  ("training", [The detector marked the phases from the counters alone.]),
  ("inference", [Its time scale is its own.]),
) {
  let view = example(class)
  if view != none {
    drawn(burst(view))[
      A close view of a burst of #class: #raw(view.run), on an #view.card. Each lane runs from 0 to 100% of the peak. #remark
    ]
  }
}

== Reading a fine burst

The counters give each kernel's tensor cycles, its FP32 instructions and its blocks. A matrix product (a _GEMM_) of a given shape always takes the same
number of tensor cycles. So each GEMM of a forward pass has two _twins_ of its size in the backward pass, in reverse order.

+ The rows are cut into kernels at each launch.
+ An aligner matches the GEMMs read backwards with the GEMMs read forwards.
+ A neural network, the _tagger_, reads each kernel beside its neighbours, and calls it forward, backward, optimiser or not ML. It also tells a backward pass
  that finds the weights' gradients from one that trains nothing.
+ A logistic regression joins the tags and the alignment. Its threshold for `training` is set on held-out families, to flag under 0.5% of other work.

A job is called `inference` only if a burst holds a whole iteration of it with no backward pass.

== Reading a 5 kHz burst

Where a card has no fine bursts, the detector measures time in work done, so that sleeps and gaps between launches take none. On that clock two small
networks judge each possible step. They err on different work, so their odds are added.

/ The mirror: A stretch of work, and then a heavier one. Both are cut into bins, which are paired in reverse order. The
  network scores the ratios of the two sides, and how well the pairs agree. It learns from true steps, against the
  matches in other work that fool it most.
/ The reader: A convolutional network that sees one whole turn of the loop, wrapped into a ring. It learns the phase of each
  moment and the kind of the whole, from real steps that are nested, chained and reweighed.

Steps must recur at one size before the detector flags. The slower tiers go to forests, which say whether the work is ML
at all, and the burst then weighs training against inference.

== How a figure is obtained

- *Families are held out.* A run is judged by a model that saw no run of its family, and so not its twin. Figures that
  hold out only runs are shown beside these, since they can reward a method for recognising programs.
- *A run has one verdict.* Windows of one run are not independent, so counting them would narrow every interval falsely.
  Intervals are Wilson's, at 95%. Runs of one family are not independent either, so even these are somewhat narrow.
- *Fitting stays inside the fold.* That covers scaling and calibration. It does not cover the design of the networks or
  the weights that join them, which were settled by looking at the open families. The sealed families exist to show how much that flatters.
  The fine burst's sealed families were scored once, after its model was frozen. Those of the 5 kHz corpus have been looked at since their one blind
  score, which the manual's evaluation has, so their figures here are not blind.
- *The plan comes first.* Every run is listed before any is recorded, and each is accounted for afterwards.
- *Nothing synthetic is scored.* Spliced and stretched bursts help to fit the networks. Every scored run was
  recorded whole.
