//! A series in the JSON of an instant query, a range query or a VictoriaMetrics export.

use serde_json::{Map, Value};

use super::owner;
use crate::read::cell::text::of_json;
use crate::read::cell::time::Times;
use crate::read::columns::selector::identify;
use crate::read::error::{Outcome, excerpt, refuse};
use crate::read::loss::BAD_TIME;
use crate::read::output::{Output, Place};
use crate::read::rows::series::{Series, Stream};

/// Reads `object` if it is a series, and says whether it was.
pub(in crate::read) fn read(
    object: &Map<String, Value>,
    series: &mut Series,
    place: Place,
    output: &mut Output,
) -> Outcome<bool> {
    let Some(labels) = object.get("metric").and_then(Value::as_object) else { return Ok(false) };
    let list = |key| object.get(key).and_then(Value::as_array);
    let pair = |point| Some((Value::get(point, 0)?, Value::get(point, 1)?));
    let points: Vec<_> = match (list("timestamps"), list("values"), object.get("value")) {
        (Some(times), Some(values), _) => times.iter().zip(values).collect(),
        (None, Some(points), _) => points.iter().filter_map(pair).collect(),
        (_, None, Some(point)) => pair(point).into_iter().collect(),
        _ => return Ok(false),
    };
    output.format = "prometheus-json";
    let name =
        match (labels.get("__name__").and_then(Value::as_str), output.options.columns.as_deref()) {
            (Some(name), _) => name,
            (None, Some([name])) => name,
            (None, _) => refuse!(
                "a series has no __name__, which PromQL functions drop. Give it as the one name in \
             --columns, such as DCGM_FI_DEV_GPU_UTIL."
            ),
        };
    let is_given = !labels.contains_key("__name__");
    let Some(metric) =
        series.metric(name.as_bytes(), output)?.filter(|metric| metric.names_gpu || is_given)
    else {
        return Ok(true);
    };

    let (mut times, mut stream) = (Times::default(), None);
    for (time, value) in points {
        let time = of_json(time);
        let Some(time_ns) = times.read(&time) else {
            output.discard(BAD_TIME, || format!("{place}, {}", excerpt(&time)));
            continue;
        };
        let stream = match stream {
            Some(stream) => stream,
            None => {
                let texts: Vec<_> = labels.values().map(of_json).collect();
                let labels: Vec<_> =
                    labels.keys().zip(&texts).map(|(name, text)| (&name[..], &text[..])).collect();
                let track = output.track(identify(&labels), Some(time_ns))?;
                let owner = owner::of(name.as_bytes(), &labels, track, output)?;
                *stream.insert(Stream { metric, track, owner })
            }
        };
        series.add(stream, time_ns, &of_json(value), place, output)?;
    }
    Ok(true)
}
