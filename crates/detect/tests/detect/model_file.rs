//! Stored models. The fixture stands for those that sites have fitted, and is never remade.

use gpuwarden_detect::{Model, Sign, Verdict};
use gpuwarden_trace::Signal::*;
use gpuwarden_trace::{GpuStream, Sample, Signal};

use crate::bursts::anatomy_by;
use crate::support::{Run, SECOND_NS, assert_says};

const V2: &[u8] = include_bytes!("../fixtures/v2.model");
const V3: &[u8] = include_bytes!("../fixtures/v3.model");
const FIRST_LINE: &[u8] = b"gpuwarden model 2\n";

fn refusal(bytes: &[u8]) -> String {
    Model::from_bytes(bytes).map(drop).unwrap_err().to_string()
}

/// The fixture with other contents, under a checksum that suits them.
fn repacked(edit: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut contents = zstd::decode_all(&V2[FIRST_LINE.len()..]).unwrap();
    edit(&mut contents);
    [FIRST_LINE, &zstd::encode_all(&contents[..], 1).unwrap()].concat()
}

/// Half a minute at 10 Hz of readings that dip in one second out of four.
fn pulsing() -> Run {
    const LEVELS: [(Signal, f64, f64); 15] = [
        (GpuUtilization, 98.0, 80.0),
        (MemUtilization, 45.0, 30.0),
        (MemUsed, 9000.0, 9000.0),
        (MemTotal, 140_000.0, 140_000.0),
        (PowerDraw, 520.0, 430.0),
        (PowerLimit, 700.0, 700.0),
        (PcieRx, 40.0, 300.0),
        (PcieTx, 10.0, 10.0),
        (SmActive, 85.0, 60.0),
        (SmOccupancy, 40.0, 30.0),
        (TensorActive, 6.0, 2.0),
        (DramActive, 35.0, 20.0),
        (Fp64Active, 1.0, 0.0),
        (Fp32Active, 9.0, 6.0),
        (IntActive, 15.0, 10.0),
    ];
    let sample = |tick: i64| {
        let mut sample = Sample::new(tick * SECOND_NS / 10);
        for (signal, high, low) in LEVELS {
            sample.set(signal, if tick % 40 < 30 { high } else { low });
        }
        sample
    };
    Run { track: GpuStream::default(), samples: (0..300).map(sample).collect() }
}

#[test]
fn a_model_of_format_2_finds_steps_and_says_what_it_always_has() {
    let (model, run) = (Model::from_bytes(V2).unwrap(), Run::whole("small_cnn_train"));
    let signs = [None, Some(&model)].map(|model| anatomy_by(model, &run).unwrap().sign);
    assert_eq!(signs, [Sign::Unclear, Sign::Training]);
    let ml = Run::whole("kmer_count").report_by(&model).probabilities.unwrap().of(Verdict::Ml);
    assert!((ml - 0.0473).abs() < 0.002, "{ml}");
}

#[test]
fn formats_2_and_3_both_read_fine_bursts() {
    for bytes in [V2, V3] {
        let model = Model::from_bytes(bytes).unwrap();
        let signs = ["wide/bert_5_train", "wide/vit_6_forward"]
            .map(|name| anatomy_by(Some(&model), &Run::whole(name)).unwrap().sign);
        assert_eq!(signs, [Sign::Training, Sign::ForwardOnly]);
    }
}

#[test]
fn a_model_that_is_stored_again_says_the_same() {
    let model = Model::from_bytes(V2).unwrap();
    let copy = Model::from_bytes(&model.to_bytes().unwrap()).unwrap();
    assert_eq!(pulsing().report_by(&copy).probabilities, pulsing().report_by(&model).probabilities);
}

#[test]
fn another_kind_of_file_is_not_a_model() {
    for bytes in [&b""[..], b"PAR1", b"timestamp,utilization.gpu\n"] {
        assert_says(&refusal(bytes), "not a gpuwarden model");
    }
}

#[test]
fn a_newer_format_or_feature_asks_for_a_newer_release() {
    assert_says(&refusal(b"gpuwarden model 999\nanything"), "format 999 needs a newer gpuwarden");
    let renamed = repacked(|contents| {
        let at = contents.windows(5).position(|word| word == b"slack").unwrap();
        contents[at..at + 5].copy_from_slice(b"novel");
    });
    assert_says(&refusal(&renamed), "\"novel\" needs a newer gpuwarden");
}

#[test]
fn an_empty_or_older_model_is_refused() {
    assert_says(&refusal(&repacked(|contents| *contents = vec![0; 4096])), "the model is empty");
    assert_says(&refusal(b"gpuwarden model 1\nanything"), "format 1 is no longer read");
}

#[test]
fn a_file_that_is_cut_short_or_has_a_flipped_bit_is_damaged() {
    assert_says(&refusal(b"gpuwarden model one\n"), "damaged");
    for at in (FIRST_LINE.len()..V2.len()).step_by(V2.len() / 50).chain([V2.len() - 1]) {
        let mut flipped = V2.to_vec();
        flipped[at] ^= 0x10;
        assert_says(&refusal(&flipped), "damaged");
        assert_says(&refusal(&V2[..at]), "Fit it again");
    }
}

#[test]
fn wrong_contents_under_a_good_checksum_are_refused_or_harmless() {
    let (run, mut refused) = (pulsing(), 0);
    for step in 0..150 {
        let edited = repacked(|contents| {
            let at = step * contents.len() / 150;
            contents[at] ^= 0x55;
        });
        match Model::from_bytes(&edited) {
            Ok(model) => assert!(run.report_by(&model).training_probability.unwrap().is_finite()),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}
