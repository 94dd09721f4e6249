#import "../style.typ": *
#import "../data.typ": *
#import "../sources.typ": source

= Questions

A rule about AI training needs a way to tell whether training took place. A provider that sells a cluster for
inference only, a laboratory that has promised to stay under a threshold, and a state that has signed an agreement all
face an auditor who may not read their code or their data. The auditor may be allowed to read the hardware's counters.
This report asks what those counters can establish.

+ *Which signals tell training from other work?* Training and inference run the same networks on the same units, so
  the hard case is a training run beside its own forward-only twin.
+ *Does the answer hold for work that the detector has never seen?* A detector that recognises programs scores well on
  its own corpus, and then flags the next honest program that it meets.
+ *What does it cost to hide?* No detector is proof against every disguise. A useful one makes each disguise dear, in
  throughput and in energy.
+ *What should hardware provide?* Today's counters were built for tuning programs. They are neither protected from the
  machine's owner nor careful of a tenant's secrets.

== What is assumed of the adversary

The adversary writes the job. They may choose any network, optimiser, precision, batch size and schedule, may run any
other kernels beside it, and in the later rounds have read the detector's source. They want the job to learn, as fast
and as cheaply as it can, without being called training.

They do not control the driver, the firmware or the monitor. That fits a tenant of a cloud. It does not fit an owner of
the hardware, who can simply falsify what the counters say. @proposal sets out what would have to change for that
case, and nothing that is measured here bears on it.

The two errors are not equal. A false positive costs an honest operator an investigation, and costs the auditor their
credibility. So the detector may abstain. It then gives the finest verdict that it can support: `ml` for training or
inference, `other` for work that is neither, or just `busy`. Wherever recall is reported, an abstention is a miss.

= Related work

*Governance.* Shavit #source("shavit") proposes that chips keep snapshots of the weights in their memory, which an
inspector later matches to a declared training run. Kulp and others #source("kulp") survey governance mechanisms that are
built into chips, with the attacks that they would face. Both need new firmware or hardware. We begin with what present
cards already report, and use what is found there to say what new hardware should count.

*Detection from slow signals.* Rahman and Tajdari #source("rahman") classify windows of NVML readings, and harden their
classifier through rounds of evasion. Theirs is the nearest work to ours. We rebuild their method and fit it on our
corpus, since figures from two corpora cannot be compared, and we include the disguises that beat it. CommGuard
#source("commguard") asks the narrower question of whether PCIe traffic shows distributed training. Gangwal and others
#source("gangwal") detect mining from a CPU's counters, by taking the signature of an algorithm in place of a program's.

*Detection from fine signals.* Wave #source("wave") bounds the size of a language model from per-kernel counters. That
detail comes from a profiler which replays each kernel, and so slows the job many times over. A counter burst lies
between the two: it samples the whole card up to half a million times a second, from outside the job, and replays nothing.

*Physical signals.* Kimpson #source("kimpson") measures a card's supply current, and flags whatever departs from the
declared work. That needs no trust in the driver, but it needs a probe on each card and a reference for each workload.

*What counters give away.* DeepSniffer #source("deepsniffer") recovers a network's layers from its GPU kernels' memory traffic, and DeepTheft
#source("deeptheft") from a CPU's energy counter. What lets an auditor see a backward pass also lets them see a model's shape.

*Telemetry for other ends.* Pedersen and others #source("pedersen") estimate FLOP utilisation across a fleet from tensor
activity and the clock. Esposito and others #source("esposito") combine telemetry with performance counters to estimate
the stress on a card. Both show that operators already have reasons of their own to collect these signals.
