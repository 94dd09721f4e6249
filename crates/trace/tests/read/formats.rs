//! A small log from each tool, and the options that supply what a log lacks.

use std::time::Duration;

use gpuwarden_trace::Clock;
use gpuwarden_trace::Signal::*;
use gpuwarden_trace::read::Options;

use crate::support::{assert_refused, assert_says, columns, read, try_read};

pub(crate) const DMON: &str = "\
#Date       Time        gpu    pwr  gtemp  mtemp     sm    mem     fb  rxpci   smutil   mmaact
#YYYYMMDD   HH:MM:SS    Idx      W      C      C      %      %     MB   MB/s    GPM:%    GPM:%
 20260314   15:09:26      0    512     61     70     99     41   9000     12        -        -
 20260314   15:09:27      0    530     62     71     98     43   9000     15       84       37
";

pub(crate) const DCGMI: &str = "\
#Entity   POWER    GRACT    TENSO    PCITX
ID        W
GPU 0     310.250  0.950    0.500    2097152
GPU 1     62.000   0.000    N/A      0
";

pub(crate) const XML: &str = r#"<?xml version="1.0" ?>
<nvidia_smi_log>
  <timestamp>Sat Mar 14 15:09:26 2026</timestamp>
  <gpu id="00000000:01:00.0">
    <product_name>NVIDIA L4</product_name>
    <uuid>GPU-aaaa</uuid>
    <fb_memory_usage><total>23034 MiB</total><used>900 MiB</used></fb_memory_usage>
    <bar1_memory_usage><total>32768 MiB</total><used>2 MiB</used></bar1_memory_usage>
    <pci><tx_util>2048 KB/s</tx_util></pci>
    <utilization><gpu_util>45 %</gpu_util></utilization>
  </gpu>
</nvidia_smi_log>
"#;

pub(crate) const SCRAPE: &str = r#"# HELP DCGM_FI_DEV_GPU_UTIL GPU utilization (in %).
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-aaaa",modelName="NVIDIA L4",Hostname="n1"} 80
DCGM_FI_DEV_GPU_UTIL{gpu="1",UUID="GPU-bbbb",modelName="NVIDIA L4",Hostname="n1"} 0
DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-aaaa",modelName="NVIDIA L4",Hostname="n1"} 1000
DCGM_FI_DEV_FB_FREE{gpu="0",UUID="GPU-aaaa",modelName="NVIDIA L4",Hostname="n1"} 22000
go_goroutines 12
"#;

pub(crate) const RANGE: &str = r#"{"status":"success","data":{"resultType":"matrix","result":[
{"metric":{"__name__":"DCGM_FI_DEV_GPU_UTIL","gpu":"0","Hostname":"n1"},
 "values":[[1773500966,"80"],[1773500996.5,"NaN"]]},
{"metric":{"__name__":"DCGM_FI_DEV_GPU_UTIL","gpu":"0","Hostname":"n2"},
 "values":[[1773500966,"3"]]},
{"metric":{"__name__":"DCGM_FI_DEV_POWER_USAGE","gpu":"0","Hostname":"n1"},
 "values":[[1773500966,"250.5"],[1773500996.5,"260"]]}]}}
"#;

pub(crate) const WANDB: &str = r#"{"system.gpu.0.gpu":91.5,"system.gpu.0.memory":40,"system.gpu.0.memoryAllocated":75,"system.gpu.1.gpu":2,"system.cpu":12,"_runtime":30,"_timestamp":1773500966}
{"system.gpu.0.gpu":NaN,"system.gpu.0.powerWatts":280,"system.gpu.1.gpu":3,"_runtime":60,"_timestamp":1773500996}
"#;

#[test]
fn dmon_with_gpm_columns() {
    let log = read(DMON);
    assert_eq!(
        (log.summary.format, log.start()),
        ("nvidia-smi-dmon", "2026-03-14T15:09:26Z".into())
    );
    let expected = [
        (GpuUtilization, 98.0),
        (MemUtilization, 43.0),
        (MemUsed, 9000.0),
        (PowerDraw, 530.0),
        (Temperature, 62.0),
        (PcieRx, 15.0),
        (SmActive, 84.0),
        (TensorActive, 37.0),
    ];
    assert_eq!(log.samples[0][1].iter().collect::<Vec<_>>(), expected);
    assert_eq!(log.column(SmActive), [None, Some(84.0)]);
}

#[test]
fn dmon_as_csv() {
    let log = read("#gpu, pwr, sm, mem, mmaact\n#Idx, W, %, %, GPM:%\n 0, 512, 99, 41, 1\n");
    assert_eq!((log.values(TensorActive), log.dropped()), (vec![1.0], (0, 0)));
}

#[test]
fn dcgmi_ratios_and_bytes() {
    let log = read(DCGMI);
    assert_eq!(log.summary.format, "dcgmi-dmon");
    assert_eq!(log.by_gpu(GpuUtilization), [[95.0], [0.0]]);
    assert_eq!(log.by_gpu(TensorActive), [vec![50.0], vec![]]);
    assert_eq!(log.by_gpu(PcieTx), [[2.0], [0.0]]);
}

#[test]
fn xml_reports_one_after_another_and_a_torn_one() {
    let log = read(format!("{XML}{}{}", XML.replace(":26", ":31"), &XML[..XML.len() / 2]));
    assert_eq!((log.offsets_ms(), log.dropped()), (vec![0, 5000], (1, 0)));
    assert_eq!((log.values(MemUsed), log.values(PcieTx)), (vec![900.0; 2], vec![2.0; 2]));
    assert_eq!(log.tracks[0].gpu.uuid.as_deref(), Some("GPU-aaaa"));
}

#[test]
fn scrapes_one_after_another_take_the_times_between_them() {
    let log = read(format!("1773500966\n{SCRAPE}1773500996\n{}", SCRAPE.replace("} 80", "} 70")));
    assert_eq!(log.by_gpu(GpuUtilization), [[80.0, 70.0], [0.0, 0.0]]);
    assert_eq!((log.offsets_ms(), log.values(MemTotal)), (vec![0, 30_000], vec![23_000.0; 2]));
    assert_eq!(log.tracks[0].gpu.host.as_deref(), Some("n1"));
}

#[test]
fn a_range_query_is_joined_by_gpu_and_time() {
    let log = read(RANGE);
    assert_eq!((log.summary.format, log.offsets_ms()), ("prometheus-json", vec![0, 30_500]));
    assert_eq!(log.by_gpu(GpuUtilization), [[80.0], [3.0]]);
    assert_eq!(log.values(PowerDraw), [250.5, 260.0]);
}

#[test]
fn series_that_start_later_are_numbered_in_order_of_their_first_sample() {
    let log = read(RANGE.replace("[[1773500966,\"3\"]]", "[[1773500900,\"3\"]]"));
    let hosts: Vec<_> = log.tracks.iter().map(|track| track.gpu.host.as_deref()).collect();
    assert_eq!(hosts, [Some("n2"), Some("n1")]);
}

#[test]
fn a_series_without_a_name_takes_it_from_columns() {
    let json = r#"{"data":{"result":[{"metric":{"gpu":"0"},"value":[1773500966,"55"]}]}}"#;
    assert_refused(json, "--columns");
    assert_eq!(
        try_read(json, &columns("DCGM_FI_DEV_GPU_UTIL")).unwrap().values(GpuUtilization),
        [55.0]
    );
}

#[test]
fn a_failed_or_empty_query_says_so() {
    assert_refused(r#"{"status":"error","errorType":"timeout","error":"too slow"}"#, "too slow");
    assert_refused(r#"{"data":{"resultType":"matrix","result":[]}}"#, "matched no GPU series");
}

#[test]
fn wandb_events() {
    let log = read(WANDB);
    assert_eq!((log.summary.format, log.start()), ("wandb", "2026-03-14T15:09:26Z".into()));
    assert_eq!(log.by_gpu(GpuUtilization), [vec![91.5], vec![2.0, 3.0]]);
    assert_eq!(log.column(MemUtilization), [Some(40.0), None]);
    assert_eq!(log.column(PowerDraw), [None, Some(280.0)]);
}

#[test]
fn amd_smi_json_with_units() {
    let log = read(
        r#"[{"gpu":0,"usage":{"gfx_activity":{"value":77,"unit":"%"}},
             "power":{"socket_power":{"value":540,"unit":"W"}},
             "temperature":{"edge":"N/A","hotspot":{"value":66,"unit":"C"},"mem":{"value":50,"unit":"C"}}}]"#,
    );
    let expected = [(GpuUtilization, 77.0), (PowerDraw, 540.0), (Temperature, 66.0)];
    assert_eq!(log.samples[0][0].iter().collect::<Vec<_>>(), expected);
}

#[test]
fn home_made_units_are_converted_and_the_hosts_columns_left_out() {
    let log = read(
        "elapsed_ms,cpu_util,gpu_util,memory_used,gpu_memory_used_gb,power_mw,temp_f\n\
         0,12,80,64000,1.5,117430,122\n250,13,81,64000,2,118000,122\n",
    );
    let expected =
        [(GpuUtilization, 80.0), (MemUsed, 1536.0), (PowerDraw, 117.43), (Temperature, 50.0)];
    assert_eq!(log.samples[0][0].iter().collect::<Vec<_>>(), expected);
    assert_eq!((log.tracks[0].clock, log.offsets_ms()), (Clock::Elapsed, vec![0, 250]));
}

#[test]
fn tables_with_columns_for_each_gpu_or_a_row_for_each_reading() {
    let wide = read("time,gpu0_power_w,gpu1_power_w\n1,100,200\n2,101,201\n");
    let long = read(
        "time,gpu,metric,value\n\
         1,0,power_draw_w,100\n1,1,power_draw_w,200\n2,0,power_draw_w,101\n2,1,power_draw_w,201\n",
    );
    for log in [wide, long] {
        assert_eq!(log.by_gpu(PowerDraw), [[100.0, 101.0], [200.0, 201.0]]);
    }
}

#[test]
fn gpus_without_an_index_are_told_apart_by_their_turns() {
    let round = |second| format!("10:00:0{second}.001, 90 %\n10:00:0{second}.003, 0 %\n");
    let log =
        read(format!("timestamp, utilization.gpu [%]\n{}", (0..6).map(round).collect::<String>()));
    assert_eq!(log.by_gpu(GpuUtilization), [[90.0; 6], [0.0; 6]]);
    log.assert_warns("read as 2 GPUs");
}

#[test]
fn columns_name_a_table_without_header_or_units() {
    let text = "97, 5, 71.25\n88, 6, 69.75\n";
    assert_refused(text, "no time column and no header. Name the columns with --columns");
    let log = try_read(text, &columns("utilization.gpu,-,power.draw")).unwrap();
    assert_eq!(
        log.samples[0][0].iter().collect::<Vec<_>>(),
        [(GpuUtilization, 97.0), (PowerDraw, 71.25)]
    );
    let error = try_read(text, &columns("utilization.gpu,power.draw")).unwrap_err();
    assert_says(&error.to_string(), "2 names, which do not fit its rows of 3 cells");
}

#[test]
fn interval_spaces_only_rows_without_times() {
    let text = "utilization.gpu [%]\n5 %\n6 %\n";
    assert_eq!(read(text).tracks[0].clock, Clock::Assumed);
    read(text).assert_warns("--interval");
    let options = Options { interval: Some(Duration::from_millis(200)), ..Options::default() };
    let log = try_read(text, &options).unwrap();
    assert_eq!((log.tracks[0].clock, log.offsets_ms()), (Clock::Elapsed, vec![0, 200]));
    assert_eq!(try_read(DMON, &options).unwrap().offsets_ms(), [0, 1000]);
}

#[test]
fn what_is_not_telemetry_is_named() {
    let cases: [(&[u8], &str); 9] = [
        (b"", "empty"),
        (b"epoch,loss\n1,0.52\n2,0.31\n", "no GPU telemetry"),
        (b"{\"lr\": 0.001}", "JSON without GPU readings"),
        (b"PK\x03\x04", "zip"),
        (b"NVIDIA-SMI has failed because it couldn't communicate\n", "Fix the driver"),
        (b"\"ID\",\"Process ID\",\"Kernel Name\"\n", "Nsight Compute"),
        (b"0.91\n0.72\n0.64\n", "no time column and no header"),
        (b"{'time': 1, 'gpu_util': 97}\n{'time': 2, 'gpu_util': 98}\n", "json.dumps"),
        (b"# gpu pid type sm mem\n 0 4242 C 90 40\n", "a row for each process"),
    ];
    for (bytes, words) in cases {
        assert!(assert_refused(bytes, words).is_unrecognised(), "{words}");
    }
}

#[test]
fn dmon_gives_percentages_under_names_that_dcgmi_uses_for_ratios() {
    let log = read(
        "# gpu pwr gtemp gract smocc pcitx\n# Idx W C GPM:% GPM:% GPM:MiB/s\n0 600 50 98 1 70\n",
    );
    assert_eq!(log.summary.format, "nvidia-smi-dmon");
    assert_eq!(
        [GpuUtilization, SmOccupancy, PcieTx].map(|signal| log.values(signal)),
        [[98.0], [1.0], [70.0]]
    );
}

#[test]
fn rocm_smi_activity_totals_are_not_utilisation() {
    let log = read("device,GPU use (%),GFX Activity\ncard0,77,12\ncard0,78,123456\n");
    assert_eq!((log.values(GpuUtilization), log.dropped()), (vec![77.0, 78.0], (0, 0)));
}

#[test]
fn aligned_amd_tables() {
    let rocm = "======== Concise Info ========\nGPU  Temp   AvgPwr  SCLK    PwrCap  GPU%\n\
                0    35.0c  183.0W  800Mhz  560.0W  40%\n==============================\n";
    let amd =
        "GPU  POWER   GFX_CLK  GFX%    VRAM_USAGE\n  0  183 W   800 MHz  40 %  0.3/192.0 GB\n";
    for log in [read(rocm), read(amd)] {
        assert_eq!(
            [PowerDraw, SmClock, GpuUtilization].map(|signal| log.values(signal)),
            [[183.0], [800.0], [40.0]]
        );
        assert_eq!(log.dropped(), (0, 0));
    }
}

#[test]
fn grafana_heads_columns_with_whole_series() {
    let series = |host| format!(r#""DCGM_FI_DEV_GPU_UTIL{{Hostname=""{host}"", gpu=""0""}}""#);
    let log = read(format!("Time,{},{}\n1773500966000,95,3\n", series("n1"), series("n2")));
    assert_eq!(log.by_gpu(GpuUtilization), [[95.0], [3.0]]);
    assert_eq!(log.tracks[1].gpu.host.as_deref(), Some("n2"));
}

#[test]
fn memory_utilisation_that_means_fullness_is_not_taken_for_activity() {
    let log = |share| {
        read(format!("gpu_util,memoryUtil,memoryUsed,memoryTotal\n90,{share},4100,16000\n"))
    };
    assert_eq!(log("25.6").column(MemUtilization), [None]);
    assert_eq!(log("61.5").values(MemUtilization), [61.5]);
}
