//! The paths that the server answers.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::extract::{Path, RawQuery, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use gpuwarden_http::Token;
use serde::Serialize;
use serde_json::json;

use super::job::{Allocation, Job};
use super::metrics;
use crate::{SCHEMA, Status};

const HEALTH: &str = "/healthz";
/// A status this old means that the agent's loop is stuck.
const STALE: Duration = Duration::from_secs(20);
const PATHS: &str = "/metrics, /healthz, /v1/gpus, /v1/alerts, /v1/jobs/ID and /v1/log";

type Latest = Extension<Arc<Status>>;

/// What the server and its handlers both hold.
pub(super) struct Shared {
    pub(super) token: Option<Token>,
    pub(super) is_loopback: bool,
    pub(super) latest: Mutex<(Instant, Arc<Status>)>,
}

impl Shared {
    fn fresh_status(&self) -> Option<Arc<Status>> {
        let (given, status) = &*self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        (given.elapsed() < STALE).then(|| Arc::clone(status))
    }
}

pub(super) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route(HEALTH, get(async || "ok\n"))
        .route("/metrics", get(exposition))
        .route("/v1/gpus", get(async |Extension(all): Latest| report(&all, "gpus", &all.gpus)))
        .route("/v1/alerts", get(alerts))
        .route("/v1/jobs/{id}", get(job))
        .route("/v1/log", get(async |Extension(all): Latest| report(&all, "log", &all.log)))
        .fallback(async || refusal(StatusCode::NOT_FOUND, &format!("The paths are {PATHS}.")))
        .layer(from_fn_with_state(shared, guard))
}

fn text(headers: &HeaderMap, name: HeaderName) -> &str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

async fn guard(State(shared): State<Arc<Shared>>, mut request: Request, next: Next) -> Response {
    let headers = request.headers();
    match &shared.token {
        _ if request.uri().path() == HEALTH => {}
        Some(token) if !token.is_in(text(headers, header::AUTHORIZATION)) => {
            let answer = refusal(StatusCode::UNAUTHORIZED, "Send Authorization: Bearer TOKEN.");
            return ([(header::WWW_AUTHENTICATE, "Bearer")], answer).into_response();
        }
        None if shared.is_loopback && is_foreign(text(headers, header::HOST)) => {
            let why = "Without a token, a loopback agent answers only to localhost or an address.";
            return refusal(StatusCode::FORBIDDEN, why);
        }
        _ => {}
    }
    let Some(status) = shared.fresh_status() else {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, "The agent's loop is stuck.");
    };
    request.extensions_mut().insert(status);
    next.run(request).await
}

/// A web page can point a name of its own at loopback, and then read what answers there.
fn is_foreign(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        !name.eq_ignore_ascii_case("localhost") && name.parse::<IpAddr>().is_err()
    })
}

fn refusal(code: StatusCode, why: &str) -> Response {
    (code, Json(json!({ "schema": SCHEMA, "error": why }))).into_response()
}

/// What every answer starts with, and one key more.
fn report<T: Serialize>(status: &Status, key: &str, value: &T) -> Response {
    #[derive(Serialize)]
    struct Report<'a, T> {
        schema: u32,
        #[serde(flatten)]
        status: &'a Status,
        #[serde(flatten)]
        rest: std::collections::BTreeMap<&'a str, &'a T>,
    }
    Json(Report { schema: SCHEMA, status, rest: [(key, value)].into() }).into_response()
}

async fn exposition(Extension(status): Latest) -> Response {
    let kind = [(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    (kind, metrics::text(&status)).into_response()
}

async fn alerts(Extension(status): Latest) -> Response {
    report(&status, "alerts", &Vec::from_iter(status.gpus.iter().flat_map(|gpu| &gpu.alerts)))
}

async fn job(
    Extension(status): Latest,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Response {
    let Some(allocation) = Allocation::parse(&query.unwrap_or_default()) else {
        return refusal(
            StatusCode::BAD_REQUEST,
            "Give gpus as a count, and start in Unix seconds.",
        );
    };
    match Job::of(&status, &id, allocation) {
        None => refusal(StatusCode::NOT_FOUND, "No process of that job was seen on a GPU."),
        Some(job) if text(&headers, header::ACCEPT).starts_with("text/plain") => {
            job.in_words(&status.host).into_response()
        }
        Some(job) => report(&status, "job", &job),
    }
}
