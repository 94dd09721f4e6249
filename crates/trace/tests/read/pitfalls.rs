//! Faults that users have reported against other readers of GPU telemetry.

use gpuwarden_trace::Signal::*;

use crate::support::{assert_refused, read};

#[test]
fn every_way_to_say_missing_is_missing_and_no_damage() {
    let marks = [
        "[Not Supported]",
        "[N/A]",
        "[Unknown Error]",
        "[Function Not Found]",
        "[Insufficient Permissions]",
        "[Requested functionality has been deprecated]",
        "[Words of a future driver, with a comma]",
        "N/A",
        "-",
        "-1",
        "",
    ];
    for mark in marks {
        let log = read(format!(
            "index, utilization.gpu [%], power.draw [W]\n0, {mark}, 439.00 W\n0, 7 %, {mark}\n"
        ));
        assert_eq!(log.column(GpuUtilization), [None, Some(7.0)], "{mark}");
        assert_eq!(log.column(PowerDraw), [Some(439.0), None], "{mark}");
        assert_eq!(log.dropped(), (0, 0), "{mark}");
    }
}

#[test]
fn a_busy_mig_card_has_no_utilisation() {
    let log = read("# gpu pwr gtemp sm mem\n# Idx W C % %\n 0 412 55 - -\n 0 415 56 - -\n");
    assert_eq!(log.column(GpuUtilization), [None, None]);
    assert_eq!(log.values(PowerDraw), [412.0, 415.0]);
}

#[test]
fn blanks_and_wild_values_are_dropped_and_counted_not_clamped() {
    let log = read(
        "timestamp,DCGM_FI_DEV_GPU_UTIL,DCGM_FI_DEV_GPU_TEMP,DCGM_FI_PROF_SM_ACTIVE,mem_used_mb\n\
         1,4294967295,9223372036854775792,140737488355328.0,17592186044416\n\
         2,3517,9223372036854776000,1.4073748835533e+14,18446744073709551615\n\
         3,64,51,0.5,900\n",
    );
    assert_eq!(log.column(GpuUtilization), [None, None, Some(64.0)]);
    assert_eq!(log.column(Temperature), [None, None, Some(51.0)]);
    assert_eq!(log.column(SmActive), [None, None, Some(50.0)]);
    assert_eq!(log.column(MemUsed), [None, None, Some(900.0)]);
    assert_eq!(log.dropped(), (0, 8));
    log.assert_warns("dropped 8 values that no GPU could report (the first: line 2");
}

#[test]
fn lasting_profiling_zeros_on_a_busy_card_are_left_out() {
    let log = read(
        "#Entity GPUTL POWER SMACT TENSO DRAMA\n\
         GPU 0 100 610.0 0.900 0.000 0.300\n\
         GPU 0 100 612.0 0.000 0.000 0.000\n\
         GPU 0 100 613.0 0.000 0.000 0.000\n\
         GPU 0 100 614.0 0.000 0.000 0.000\n\
         GPU 0 0 70.0 0.000 0.000 0.000\n",
    );
    assert_eq!(log.column(SmActive), [Some(90.0), Some(0.0), Some(0.0), None, Some(0.0)]);
    assert_eq!(log.column(TensorActive)[3], None);
    assert_eq!(log.values(PowerDraw), [610.0, 612.0, 613.0, 614.0, 70.0]);
    log.assert_warns("profiling");
}

#[test]
fn throttle_reasons_have_two_names() {
    for name in ["clocks_throttle_reasons.active", "clocks_event_reasons.active"] {
        let log = read(format!("power.draw [W], {name}\n300 W, 0x0000000000000024\n"));
        assert_eq!(log.values(ThrottleReasons), [36.0], "{name}");
    }
}

#[test]
fn xml_power_is_found_under_each_name_and_only_for_the_gpu() {
    let layouts = [
        ("power_readings", "power_draw"),
        ("gpu_power_readings", "power_draw"),
        ("gpu_power_readings", "average_power_draw"),
    ];
    for (group, name) in layouts {
        let reading = |group, watts| format!("<{group}><{name}>{watts} W</{name}></{group}>");
        let log = read(format!(
            "<nvidia_smi_log><gpu>{}{}{}</gpu></nvidia_smi_log>",
            reading("gpu_memory_power_readings", 31),
            reading(group, 250),
            reading("module_power_readings", 640),
        ));
        assert_eq!(log.values(PowerDraw), [250.0], "{group}/{name}");
    }
}

#[test]
fn average_and_instant_power_stay_apart() {
    let log = read("power.draw.instant [W], power.draw.average [W]\n410.5 W, 388.25 W\n");
    assert_eq!((log.values(PowerDraw), log.values(PowerInstant)), (vec![388.25], vec![410.5]));
}

#[test]
fn unknown_columns_and_units_are_passed_over() {
    let log = read(
        "clocks_event_reasons_counters.sw_power_cap [us], power.draw [W], warp.factor [wf]\n\
         18250 us, 77.5 W, 9 wf\n",
    );
    assert_eq!(log.samples[0][0].iter().collect::<Vec<_>>(), [(PowerDraw, 77.5)]);
    assert_eq!(log.dropped(), (0, 0));
}

#[test]
fn columns_follow_a_header_that_repeats_and_changes() {
    let log = read(
        "# gpu pwr sm mem mclk pclk\n# Idx W % % MHz MHz\n 0 100 10 1 877 1300\n\n\
         # gpu pwr sm mem mclk pclk\n# Idx W % % MHz MHz\n 0 110 20 2 877 1310\n\
         # gpu pwr sm mem jpg ofa mclk pclk\n# Idx W % % % % MHz MHz\n 0 120 30 3 0 0 877 1320\n",
    );
    assert_eq!(log.values(SmClock), [1300.0, 1310.0, 1320.0]);
    assert_eq!(log.dropped(), (0, 0));
}

#[test]
fn bytes_of_another_code_page_spoil_only_their_own_cell() {
    let csv = read(b"name, power.draw [W]\nNVIDIA \xf8\x95, 61.5 W\n");
    let xml = read(
        b"<nvidia_smi_log><gpu><product_name>NVIDIA \xf8\x95</product_name><power_readings>\
          <power_draw>61.5 W</power_draw></power_readings></gpu></nvidia_smi_log>",
    );
    for log in [csv, xml] {
        assert_eq!(log.values(PowerDraw), [61.5]);
        assert_eq!(log.tracks[0].gpu.name.as_deref(), Some("NVIDIA \u{fffd}\u{fffd}"));
    }
}

#[test]
fn a_card_is_followed_by_its_uuid_when_indices_move() {
    let log = read(
        "timestamp,index,uuid,power.draw\n\
         1,0,GPU-aaaa,100\n1,1,GPU-bbbb,200\n2,0,GPU-bbbb,201\n2,1,GPU-aaaa,101\n",
    );
    assert_eq!(log.by_gpu(PowerDraw), [[100.0, 101.0], [200.0, 201.0]]);
}

#[test]
fn a_card_that_pods_share_counts_once() {
    let series = |pod| format!("DCGM_FI_DEV_POWER_USAGE{{UUID=\"GPU-aaaa\",pod=\"{pod}\"}} 300\n");
    let text = read(series("a") + &series("b") + &series("c"));
    let table = read("time,uuid,pod,power_w\n1,GPU-aaaa,a,300\n1,GPU-aaaa,b,300\n");
    for log in [text, table] {
        assert_eq!(log.by_gpu(PowerDraw), [[300.0]]);
    }
}

#[test]
fn mig_instances_of_one_card_stay_apart() {
    let log = read(
        "DCGM_FI_PROF_SM_ACTIVE{UUID=\"GPU-aaaa\",GPU_I_ID=\"1\"} 0.25\n\
         DCGM_FI_PROF_SM_ACTIVE{UUID=\"GPU-aaaa\",GPU_I_ID=\"2\"} 0.75\n",
    );
    assert_eq!(log.by_gpu(SmActive), [[25.0], [75.0]]);
    assert_eq!(log.tracks[1].gpu.mig_instance, Some(2));
}

#[test]
fn cells_that_ran_together_cost_the_row_and_shift_nothing() {
    let log = read(
        "#Entity POWER TOTEC GPUTL\n\
         GPU 0 200.5 99999999 40\nGPU 0 201.5100000001 41\nGPU 0 202.5 100000003 42\n",
    );
    assert_eq!(log.values(GpuUtilization), [40.0, 42.0]);
    assert_eq!(log.dropped(), (1, 0));
    log.assert_warns("wrong number of cells (line 3, 3 for 4 columns)");
}

#[test]
fn a_lost_driver_leaves_a_gap_and_no_idle_time() {
    let log = read(
        "timestamp, utilization.gpu [%]\n2026/03/14 10:00:00.000, 90 %\n\
         Failed to initialize NVML: Unknown Error\n2026/03/14 10:00:02.000, 91 %\n",
    );
    assert_eq!((log.values(GpuUtilization), log.offsets_ms()), (vec![90.0, 91.0], vec![0, 2000]));
    log.assert_warns("Failed to initialize NVML");
}

#[test]
fn a_log_without_one_good_row_is_an_error() {
    assert_refused("timestamp, utilization.gpu [%], power.draw [W]\n", "no samples");
    assert_refused("index, utilization.gpu [%]\n0, 5 %, 7, 8\n", "wrong number of cells");
}

#[test]
fn amd_power_has_two_names() {
    for name in ["Average Graphics Package Power (W)", "Current Socket Graphics Package Power (W)"]
    {
        let csv = read(format!("device,{name},GPU use (%)\ncard0,142.0,88\n"));
        let json = read(format!(r#"{{"card0": {{"{name}": "142.0", "GPU use (%)": "88"}}}}"#));
        for log in [csv, json] {
            assert_eq!(log.values(PowerDraw), [142.0], "{name}");
            assert_eq!(log.values(GpuUtilization), [88.0], "{name}");
            assert_eq!(log.summary.format, "amd-smi");
        }
    }
}
