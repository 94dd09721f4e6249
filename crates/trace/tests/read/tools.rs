//! What other monitoring tools leave behind is read as they meant it, or refused by name.

use gpuwarden_trace::Signal::{self, *};
use gpuwarden_trace::read::LossKind;

use crate::support::{Log, assert_refused, columns, fixture, read, try_read};

pub(crate) const DISPLAY: &str = "\
Tue Jun  9 10:13:20 2026
+-----------------------------------------------------------------------------+
| NVIDIA-SMI 470.57.02    Driver Version: 470.57.02    CUDA Version: 11.4     |
| GPU  Name        Persistence-M| Bus-Id        Disp.A | Volatile Uncorr. ECC |
| Fan  Temp  Perf  Pwr:Usage/Cap|         Memory-Usage | GPU-Util  Compute M. |
|===============================+======================+======================|
|   0  Tesla T4            On   | 00000000:3B:00.0 Off |                    0 |
| 35%   51C    P0    42W /  70W |    900MiB / 15360MiB |     88%      Default |
+-------------------------------+----------------------+----------------------+
|   1  NVIDIA A100 80G...  On   | 00000000:5E:00.0 Off |                   On |
| N/A   30C    P0    N/A /  N/A |                  N/A |     N/A      Default |
|                               |                      |              Enabled |
+-------------------------------+----------------------+----------------------+
| MIG devices:                                                                |
|  1    1   0   0  |     19MiB / 40192MiB | 42      0 |  3   0    2    0    0 |
| Processes:                                                                  |
|    0   N/A  N/A      4242      C   python3                           890MiB |
+-----------------------------------------------------------------------------+
";

pub(crate) const QUERY: &str = "\
==============NVSMI LOG==============
Timestamp                   : Tue Jun  9 10:13:20 2026
GPU 00000000:3B:00.0
    Utilization
        Gpu                 : 94 %
    Power Readings
        Power Draw          : 250.50 W
    Module Power Readings
        Power Draw          : 900.00 W
    Max Clocks
        SM                  : 1980 MHz
GPU 00000000:5E:00.0
    Utilization
        Gpu                 : 0 %
    Power Readings
        Power Draw          : 60.00 W
";

pub(crate) const GPUSTAT: &str = "\
node1  Tue Jun  9 10:13:20 2026  570.86.15
[0] NVIDIA A30 | 61'C,  91 % |  3900 / 24576 MB | ann(3800M)
[1] NVIDIA A30 | 35°C,  30 %,   2 %,   31 W |     4 / 24576 MB |
";

pub(crate) const LABELLED: &str = "\
2026-06-09 10:13:20,500 - INFO - CPU: 12%, Memory: 40%, GPU 0: util=97%, power=250W | GPU 1: util=3%, power=60W
2026-06-09 10:13:21,000 - INFO - epoch: 1, loss: 0.25
2026-06-09 10:13:22,500 - INFO - CPU: 12%, Memory: 40%, GPU 0: util=98%, power=251W | GPU 1: util=4%, power=61W
";

fn mean(log: &Log, signal: Signal) -> Option<f64> {
    let values = log.values(signal);
    (!values.is_empty())
        .then(|| (values.iter().sum::<f64>() / values.len() as f64 * 1e3).round() / 1e3)
}

#[test]
fn each_tool_gives_its_gpus_and_means() {
    for (name, format, gpus, power_w, util_pct) in [
        ("smi-query.txt", "nvidia-smi-query", 1, Some(327.514), 95.714),
        ("display-loop.log", "nvidia-smi-display", 1, Some(261.7), 90.4),
        ("display-then-csv.log", "nvidia-smi-csv", 1, None, 95.1),
        ("nvtop.json", "nvtop", 1, Some(8.875), 0.0),
        ("gpustat.log", "gpustat", 2, Some(160.2), 95.283),
        ("afterburner.hml", "afterburner", 1, Some(140.637), 87.783),
        ("tegrastats.log", "tegrastats", 1, Some(13.949), 81.9),
        ("hami.prom", "dcgm-exporter-text", 1, None, 92.44),
        ("hami-2.9.prom", "dcgm-exporter-text", 1, None, 70.76),
        ("aipowermeter.jsonl", "json", 2, Some(172.014), 80.4),
        ("gpu-z.txt", "csv", 1, Some(169.739), 95.843),
        ("flag-as-limit.csv", "csv", 1, Some(45.368), 75.35),
        ("labelled.txt", "labelled-text", 1, Some(12.067), 0.0),
        ("marker-row.csv", "csv", 1, Some(349.137), 100.0),
    ] {
        let log = read(fixture(&format!("{name}.zst")));
        assert_eq!((log.summary.format, log.tracks.len()), (format, gpus), "{name}");
        let means = (mean(&log, PowerDraw), mean(&log, GpuUtilization));
        assert_eq!(means, (power_w, Some(util_pct)), "{name}");
        assert_eq!(log.summary.losses, [], "{name}");
    }
}

#[test]
fn columns_that_are_easy_to_miss_or_to_mistake() {
    assert_eq!(mean(&read(fixture("gpu-z.txt.zst")), MemUsed), Some(6100.0));
    assert_eq!(mean(&read(fixture("jetson.csv.zst")), PowerInstant), Some(11.997));
    assert_eq!(mean(&read(fixture("flag-as-limit.csv.zst")), PowerLimit), None);
    assert_eq!(mean(&read(fixture("nvtop.json.zst")), MemUtilization), None);
    assert_eq!(mean(&read(fixture("nvtop.json.zst")), MemUsedShare), Some(83.0));
    assert_eq!(read(fixture("marker-row.csv.zst")).offsets_ms().last(), Some(&59_000));
    let both = read("GPU Load [%],Board Power Draw [W],GPU Chip Power Draw [W]\n90,200,150\n");
    assert_eq!(both.values(PowerDraw), [200.0]);
}

#[test]
fn the_display_gives_cards_and_not_instances_or_processes() {
    let log = read(DISPLAY.to_owned() + &DISPLAY.replace(":20 ", ":25 "));
    assert_eq!((log.start().as_str(), log.offsets_ms()), ("2026-06-09T10:13:20Z", vec![0, 5000]));
    assert_eq!(log.by_gpu(GpuUtilization), [vec![88.0; 2], vec![]]);
    assert_eq!(log.by_gpu(MemUsed), [vec![900.0; 2], vec![]]);
    assert_eq!(log.tracks[0].gpu.name.as_deref(), Some("Tesla T4"));
    assert_eq!(log.summary.losses, []);
}

#[test]
fn a_log_below_one_display_is_read_even_without_a_header() {
    let log = read(format!("{DISPLAY}0, 97 %, 61.5 W\n0, 98 %, 62.5 W\n0, 99 %, 63.5 W\n"));
    assert_eq!(log.by_gpu(PowerDraw), [[61.5, 62.5, 63.5]]);
}

#[test]
fn a_screen_cut_inside_a_gpu_is_a_loss_and_never_a_wrong_value() {
    for (text, from, to) in
        [(DISPLAY, "On   | 00000000:5E", "N/A      Default |"), (QUERY, "0 %\n", "0 W")]
    {
        let twice = text.repeat(2);
        let whole = read(&twice);
        for cut in twice.rfind(from).unwrap()..twice.rfind(to).unwrap() + 2 {
            let log = read(&twice[..cut]);
            assert_ne!(log.summary.losses, [], "{}", &twice[..cut]);
            assert!(whole.samples[1].starts_with(&log.samples[1]), "{}", &twice[..cut]);
        }
    }
}

#[test]
fn the_report_keeps_a_module_and_maxima_apart_from_the_gpu() {
    let log = read(QUERY);
    assert_eq!(
        log.samples[0][0].iter().collect::<Vec<_>>(),
        [(GpuUtilization, 94.0), (PowerDraw, 250.5)]
    );
    assert_eq!((log.tracks.len(), log.start().as_str()), (2, "2026-06-09T10:13:20Z"));
}

#[test]
fn gpustat_with_and_without_its_fan() {
    let log = read(GPUSTAT);
    assert_eq!(log.by_gpu(GpuUtilization), [[91.0], [2.0]]);
    assert_eq!(log.by_gpu(FanSpeed), [vec![], vec![30.0]]);
    assert_eq!(log.tracks[0].gpu.host.as_deref(), Some("node1"));
    assert_eq!(log.start(), "2026-06-09T10:13:20Z");
}

#[test]
fn labelled_lines_leave_out_the_host_and_the_job() {
    let log = read(LABELLED);
    assert_eq!(log.by_gpu(GpuUtilization), [[97.0, 98.0], [3.0, 4.0]]);
    assert_eq!(
        (log.start().as_str(), log.offsets_ms()),
        ("2026-06-09T10:13:20.500Z", vec![0, 2000])
    );
    assert_eq!(read("1773500966 gpu_util: 5%\n1773500968 gpu_util: 6%\n").offsets_ms(), [0, 2000]);
    assert_refused("epoch: 1, loss: 0.25, memory: 900 MiB\n".repeat(5), "no GPU telemetry");
}

#[test]
fn nvtop_tells_like_cards_apart_by_their_order() {
    let gpu = |util| {
        format!(
            r#"{{"device_name":"L4","gpu_clock":"210MHz","gpu_util":"{util}%","mem_util":"25%","mem_total":"4294967296"}}"#
        )
    };
    let log = read(format!("[\n{},\n{}\n]\n", gpu(90), gpu(5)).repeat(2));
    assert_eq!(log.by_gpu(GpuUtilization), [[90.0; 2], [5.0; 2]]);
    assert_eq!(log.values(MemUsed), [1024.0; 2]);
}

#[test]
fn xpu_smi_means_fullness_by_memory_utilisation() {
    let log = read(
        "Timestamp, DeviceId, GPU Utilization (%), GPU Power (W), GPU Core Temperature (Celsius Degree), \
         GPU Memory Utilization (%), GPU Memory Bandwidth Utilization (%), GPU Memory Used (MiB)\n\
         06:30:15.000,    0, 45.00, 120.50, 65, 25.00, 18.50, 4096.00\n",
    );
    let expected = [
        (GpuUtilization, 45.0),
        (MemUtilization, 18.5),
        (MemUsed, 4096.0),
        (MemTotal, 16384.0),
        (PowerDraw, 120.5),
        (Temperature, 65.0),
        (MemUsedShare, 25.0),
    ];
    assert_eq!(
        (log.summary.format, log.samples[0][0].iter().collect()),
        ("xpu-smi", expected.to_vec())
    );
}

#[test]
fn all_smi_has_the_product_under_gpu() {
    let series = |name, index, value| {
        format!(
            "all_smi_{name}{{gpu=\"NVIDIA H200\", instance=\"n1\", uuid=\"GPU-{index}\", index=\"{index}\"}} {value}\n"
        )
    };
    let log = read(
        [
            series("gpu_utilization", 0, 25),
            series("gpu_utilization", 1, 75),
            series("cpu_utilization", 0, 9),
        ]
        .concat(),
    );
    assert_eq!(log.by_gpu(GpuUtilization), [[25.0], [75.0]]);
    assert_eq!(log.tracks[1].gpu.name.as_deref(), Some("NVIDIA H200"));
}

#[test]
fn dcgm_exporters_new_names_give_what_the_old_ones_do() {
    let names = [
        ("DEV_GPU_UTIL", "50", "DEV_GPU_UTIL_RATIO", "0.5"),
        ("DEV_MEM_COPY_UTIL", "25", "DEV_MEMORY_UTIL_RATIO", "0.25"),
        ("DEV_ENC_UTIL", "100", "DEV_ENC_UTIL_RATIO", "1"),
        ("DEV_DEC_UTIL", "0", "DEV_DEC_UTIL_RATIO", "0"),
        ("DEV_FB_USED", "1024", "DEV_FB_USED_BYTES", "1073741824"),
        ("DEV_FB_TOTAL", "2048", "DEV_FB_CAPACITY_BYTES", "2147483648"),
        ("DEV_SM_CLOCK", "1980", "DEV_SM_CLOCK_HERTZ", "1.98e+09"),
        ("DEV_MEM_CLOCK", "2619", "DEV_MEMORY_CLOCK_HERTZ", "2619000000"),
        ("DEV_POWER_USAGE", "300", "DEV_BOARD_POWER_WATTS", "300"),
        ("DEV_GPU_TEMP", "60", "DEV_GPU_TEMP_CELSIUS", "60"),
        ("DEV_TOTAL_ENERGY_CONSUMPTION", "1500000", "DEV_GPU_ENERGY_JOULES_TOTAL", "1500"),
        ("PROF_SM_ACTIVE", "0.5", "PROF_SM_UTIL_RATIO", "0.5"),
        ("PROF_PIPE_TENSOR_ACTIVE", "0.25", "PROF_TENSOR_UTIL_RATIO", "0.25"),
        ("PROF_DRAM_ACTIVE", "0.125", "PROF_DRAM_UTIL_RATIO", "0.125"),
        ("PROF_PIPE_FP64_ACTIVE", "0.5", "PROF_FP64_UTIL_RATIO", "0.5"),
    ];
    let line = |name, value| format!("DCGM_FI_{name}{{gpu=\"0\"}} {value} 1773500966000\n");
    let old = read(names.map(|(name, value, ..)| line(name, value)).concat());
    let new = read(names.map(|(.., name, value)| line(name, value)).concat());
    assert_eq!(new.samples[0][0].iter().count(), names.len());
    assert_eq!((new.samples, new.summary.warnings), (old.samples, vec![]));
}

#[test]
fn a_ratio_that_turns_out_to_be_a_percentage_is_put_right() {
    let line = |(second, value)| {
        format!("DCGM_FI_DEV_GPU_UTIL_RATIO{{gpu=\"0\"}} {value} 177350096{second}000\n")
    };
    let log = read([(1, 1), (2, 97)].map(line).concat());
    assert_eq!((log.values(GpuUtilization), log.summary.losses), (vec![1.0, 97.0], vec![]));
}

#[test]
fn wandb_gives_link_rates_in_mib_under_names_in_bytes() {
    let log = read(r#"{"system.gpu.0.pcieRxBytes":5000.5,"system.gpu.0.nvlinkTxBytes":20}"#);
    assert_eq!((log.values(PcieRx), log.values(NvlinkTx)), (vec![5000.5], vec![20.0]));
    assert_eq!(read(r#"{"system.gpu.0.pcieRxBytes/l:n1":5242880}"#).values(PcieRx), [5.0]);
}

#[test]
fn grafana_with_series_as_rows() {
    let legends = fixture("grafana-rows.csv.zst");
    assert_refused(&legends, "do not say what they measure");
    let log = try_read(&legends, &columns("utilization.gpu")).unwrap();
    assert_eq!((log.tracks.len(), mean(&log, GpuUtilization)), (2, Some(94.65)));
    assert_eq!(log.summary.warnings, [""; 0]);
    let row = |host, pct| {
        format!(
            "1773500966000,\"DCGM_FI_DEV_GPU_UTIL{{Hostname=\"\"{host}\"\", gpu=\"\"0\"\"}}\",{pct}\n"
        )
    };
    let log = read(format!("Time,Metric,Value\n{}{}", row("n1", 95), row("n2", 3)));
    assert_eq!(log.by_gpu(GpuUtilization), [[95.0], [3.0]]);
}

#[test]
fn dcgmi_instances_lie_on_their_card() {
    let log = read(fixture("dcgmi-mig.txt.zst"));
    let gpus: Vec<_> =
        log.tracks.iter().map(|track| (track.gpu.index, track.gpu.mig_instance)).collect();
    assert_eq!(gpus, [(Some(0), None), (Some(0), Some(0)), (Some(0), Some(1))]);
    let log = read("#Entity SMACT\nGPU 0 0.25\nGPU 1 0.5\nGPU-I 0 0.75\nGPU-CI 0 0.75\n");
    assert_eq!(log.by_gpu(SmActive), [[25.0], [50.0]]);
    log.assert_warns("only the cards' own rows");
}

#[test]
fn hosts_are_told_apart_or_the_column_that_would_is_named() {
    let text = zstd::decode_all(&fixture("hosts-in-node_id.csv.zst")[..]).unwrap();
    assert_eq!(read(&text).tracks.len(), 4);
    let text = String::from_utf8(text).unwrap().replace("node_id", "box");
    assert_refused(&text, "only `box` tells apart");
    assert_eq!(try_read(&text, &columns("time,host,gpu,util,-,-,-")).unwrap().tracks.len(), 4);
    let block = |name| (1..9).map(move |second| format!("{second},{name},90\n"));
    assert_refused(
        block("a").chain(block("b")).fold("time,box,gpu_util\n".to_owned(), |a, b| a + &b),
        "`box`",
    );
    let phases: String =
        (0..40).map(|second| format!("{second},{},90\n", ["fwd", "bwd"][second % 2])).collect();
    assert_eq!(read(format!("time,phase,gpu_util\n{phases}")).tracks.len(), 1);
}

#[test]
fn totals_overlays_and_guesswork_are_refused_by_name() {
    let cases: [(&[u8], &str); 5] = [
        (&fixture("codecarbon.csv.zst"), "CodeCarbon's totals"),
        (
            b"model,batch,avg_gpu_util,avg_power_w\nbert,8,91,250\ngpt,8,95,280\n",
            "a table of totals",
        ),
        (b"time,run_id,duration_s,gpu_power_w\n1,a,60,250\n2,b,60,280\n", "a table of totals"),
        (
            b"os,cpu,gpu,ram,kernel,driver\nLinux,x,y,16,6,\nfps,frametime,gpu_load\n60,16,90\n",
            "MangoHud",
        ),
        (&fixture("jetson-rails.tsv.zst"), "--columns"),
    ];
    for (bytes, words) in cases {
        assert_eq!(assert_refused(bytes, words).loss().unwrap().kind, LossKind::UnrecognisedFile);
    }
    assert_refused("35 %, 0 %, 0 %, 12.5 W\n".repeat(3), "which of its percentages");
    let rails =
        try_read(fixture("jetson-rails.tsv.zst"), &columns("time,-,-,-,power_mw,-")).unwrap();
    assert_eq!(mean(&rails, PowerDraw), Some(8.975));
}
