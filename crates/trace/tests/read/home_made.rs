//! What scripts, trackers and spreadsheets make of GPU readings.

use gpuwarden_trace::Signal::{
    GpuUtilization, MemTotal, MemUsed, MemUtilization, PowerDraw, TensorActive,
};

use crate::support::read;

#[test]
fn rows_for_each_reading_can_name_their_gpu_in_the_metric() {
    let log = read(
        "key,value,timestamp,step\n\
         system/gpu_0_utilization_percentage,90,1773500966000,0\n\
         system/gpu_1_utilization_percentage,10,1773500966000,0\n\
         system/cpu_utilization_percentage,55,1773500966000,0\n",
    );
    assert_eq!(log.by_gpu(GpuUtilization), [[90.0], [10.0]]);
}

#[test]
fn prometheus_series_saved_as_a_table() {
    let log = read("timestamp,__name__,gpu,value\n1773500966,DCGM_FI_DEV_POWER_USAGE,0,250\n");
    assert_eq!(log.values(PowerDraw), [250.0]);
}

#[test]
fn nvitop_gives_the_means_of_whole_cards() {
    let log = read(
        "run/cuda:0 (gpu:3)/power_usage (W)/max,run/cuda:0 (gpu:3)/power_usage (W)/mean,\
         run/pid:7/gpu:3/gpu_utilization (%)/mean,run/timestamp\n\
         300,250,5,1773500966.5\n301,251,6,1773500968.5\n",
    );
    assert_eq!(log.tracks[0].gpu.index, Some(3));
    assert_eq!((log.values(PowerDraw), log.offsets_ms()), (vec![250.0, 251.0], vec![0, 2000]));
    assert_eq!(log.column(GpuUtilization), [None, None]);
}

#[test]
fn more_names_for_utilisation_and_power() {
    for header in [
        "time,gpu_util_mean,power_w_avg",
        "time,gpu_utilization_rate,mean_power",
        "时间,GPU利用率(%),功耗(W)",
    ] {
        let log = read(format!("{header}\n1,90,250\n3,91,251\n"));
        assert_eq!(log.values(GpuUtilization), [90.0, 91.0], "{header}");
        assert_eq!(log.values(PowerDraw), [250.0, 251.0], "{header}");
        assert_eq!(log.offsets_ms(), [0, 2000], "{header}");
    }
}

#[test]
fn an_unknown_name_is_pointed_out_where_its_signal_is_lacking() {
    read("time,accel_util,power_w\n1,90,250\n").assert_warns("`accel_util` is not a known name");
    for header in ["time,cpu_util,power_w", "time,accel_util,gpu_util"] {
        assert_eq!(read(format!("{header}\n1,90,50\n")).summary.warnings, [""; 0]);
    }
}

#[test]
fn wandb_gives_percentages_unless_it_relays_an_exporter() {
    let own = read(r#"{"system.gpu.0.pipeTensorActive":0.5,"_timestamp":1773500966}"#);
    assert_eq!(own.values(TensorActive), [0.5]);
    let relayed = read(
        r#"{"system.gpu.0.pipeTensorActive/l:n1":0.5,"system.gpu.0.memoryTotal/l:n1":81559,
            "system.gpu.0.pipeTensorActive/l:n2":0.25,"_timestamp":1773500966}"#,
    );
    assert_eq!(relayed.by_gpu(TensorActive), [[50.0], [25.0]]);
    assert_eq!(relayed.values(MemTotal), [81559.0]);
    assert_eq!(relayed.tracks[1].gpu.host.as_deref(), Some("n2"));
}

#[test]
fn json_with_a_column_under_each_key() {
    for json in [
        r#"{"time":[1773500966,1773500968],"gpu_util":[90,null],"power_w":[250,251]}"#,
        r#"{"time":{"9":1773500966000,"10":1773500968000},"gpu_util":{"9":90},
            "power_w":{"9":250,"10":251}}"#,
    ] {
        let log = read(json);
        assert_eq!(log.column(GpuUtilization), [Some(90.0), None]);
        assert_eq!((log.values(PowerDraw), log.offsets_ms()), (vec![250.0, 251.0], vec![0, 2000]));
    }
}

#[test]
fn json_with_a_reading_for_each_gpu_under_each_key() {
    let log = read("{\"ts\":1,\"gpu_util\":[90,10]}\n{\"ts\":3,\"gpu_util\":[91,11]}\n");
    assert_eq!(log.by_gpu(GpuUtilization), [[90.0, 91.0], [10.0, 11.0]]);
    assert_eq!(log.offsets_ms(), [0, 2000]);
}

#[test]
fn memory_written_as_a_part_of_the_whole() {
    assert_eq!(read("gpu_util,Memory-Usage\n90%,3000MiB / 16000MiB\n").values(MemUsed), [3000.0]);
    let log = read(
        "GPU  POWER  GFX%  VRAM_USAGE\n0  174 W  9 %  5.5/ 96.0 GB\n0  9 W  9 %  8.0/196.0 GB\n",
    );
    assert_eq!(log.values(MemUsed), [5632.0, 8192.0]);
}

#[test]
fn times_in_brackets_or_with_a_comma_of_their_own() {
    let log = read("[2026-03-14 15:09:26] #Entity GPUTL\n[2026-03-14 15:09:27] GPU 0 90\n");
    assert_eq!(log.start(), "2026-03-14T15:09:27Z");
    let log = read("time,gpu_util\n2026-03-14T16:09:26,500000000+01:00,90\n");
    assert_eq!(log.start(), "2026-03-14T15:09:26.500Z");
    assert_eq!(log.values(GpuUtilization), [90.0]);
}

#[test]
fn a_point_that_could_mean_either_is_pointed_out() {
    let log = read("gpu_util;memory.used [MiB]\n5;20.480\n");
    assert_eq!(log.values(MemUsed), [20480.0]);
    log.assert_warns("the point in `20.480` was read as a thousands mark");
    let log = read("gpu_util;power.draw [W]\n5;70.125\n");
    assert_eq!(log.values(PowerDraw), [70.125]);
    log.assert_warns("the point in `70.125` was read as a decimal mark");
}

#[test]
fn a_spreadsheet_error_in_the_first_cell_is_no_comment() {
    let log = read("time,gpu_util\n1,5\n#VALUE!,6\n#3,7\n4,8\n");
    assert_eq!((log.values(GpuUtilization), log.dropped()), (vec![5.0, 8.0], (1, 0)));
}

#[test]
fn a_row_broken_inside_quotes_takes_one_turn() {
    let round = |second| format!("{second}.001,,90\n{second}.002,,10\n");
    let rest: String = (2..12).map(round).collect();
    let log = read(format!("time,note,gpu_util\n1.001,\"a\nb\",90\n1.002,,10\n{rest}"));
    assert_eq!(log.by_gpu(GpuUtilization), [[90.0; 11], [10.0; 11]]);
}

#[test]
fn times_with_points_do_not_outvote_readings_with_commas() {
    let log = read("time;power_w;mem_used_mb\n1773500966.5;70,5;3.000\n1773500967.5;71;3.001\n");
    assert_eq!((log.values(MemUsed), log.offsets_ms()), (vec![3000.0, 3001.0], vec![0, 1000]));
}

#[test]
fn a_lost_card_does_not_come_back_as_a_nameless_one() {
    let log = read("time,index,gpu_util\n1,0,90\n2,[GPU is lost],[GPU is lost]\n");
    assert_eq!((log.tracks.len(), log.dropped()), (1, (1, 0)));
}

#[test]
fn a_missing_reading_can_come_with_its_reason() {
    let log = read("gpu_util,GPU_POWER (mWatts)\n90,250000\n91,N/A (Secondary die)\n");
    assert_eq!((log.column(PowerDraw), log.dropped()), (vec![Some(250.0), None], (0, 0)));
}

#[test]
fn dmon_names_keep_their_meaning_with_a_percent_sign() {
    let log = read("gpu,gi,sm%,mem%,fb (MB)\n0,1,90,40,3000\n0,2,10,5,3000\n");
    assert_eq!(log.by_gpu(MemUtilization), [[40.0], [5.0]]);
    assert_eq!(log.column(MemTotal), [None]);
}
