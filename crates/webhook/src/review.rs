//! The paths that the API server calls, each with an `AdmissionReview`.
//!
//! The token is the last part of the path. A path is the one thing that a registration can make
//! the API server send on every cluster, managed ones too.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use gpuwarden_admit::kube::{self, DECISION};
use gpuwarden_http::Token;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::shared::{Shared, name_of};

/// A review holds two objects of up to 3 MiB each.
pub(crate) const MAX_BYTES: usize = 8 << 20;
/// A parsed pod takes many times the memory of its text.
const REVIEWS_AT_ONCE: usize = 2;
const NO_REVIEW: Refusal = (StatusCode::BAD_REQUEST, "Send an AdmissionReview with a request.\n");
const NO_TOKEN: Refusal = (StatusCode::FORBIDDEN, "The path must end with the webhook's token.\n");

type Refusal = (StatusCode, &'static str);
/// Gives a pod's JSON patch, if it needs one, or why it is denied.
type Handler = fn(&Shared, &Request) -> Result<Option<String>, gpuwarden_admit::Error>;

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

/// The objects stay text until their size has been checked.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: String,
    kind: Option<Kind>,
    sub_resource: Option<String>,
    operation: Option<String>,
    dry_run: Option<bool>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

/// Reviews are worked on beside the server's thread, so that a slow one holds up no connection.
pub(crate) fn router(shared: Arc<Shared>, token: Option<Token>) -> Router {
    let (workers, token) = (Arc::new(Semaphore::new(REVIEWS_AT_ONCE)), Arc::new(token));
    let route = |handler: Handler| {
        let (shared, workers, token) = (shared.clone(), workers.clone(), token.clone());
        post(move |given: Option<Path<String>>, body: Bytes| async move {
            let is_shown = |token: &Token| given.is_some_and(|Path(given)| token.is(&given));
            if !Option::as_ref(&token).is_none_or(is_shown) {
                return Err(NO_TOKEN);
            }
            let worker = workers.acquire_owned().await;
            let work = move || (reply(&shared, &body, handler), worker).0;
            let failed = Err((StatusCode::INTERNAL_SERVER_ERROR, "The review failed.\n"));
            tokio::task::spawn_blocking(work).await.unwrap_or(failed)
        })
    };
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/mutate", route(mutate))
        .route("/mutate/{token}", route(mutate))
        .route("/validate", route(validate))
        .route("/validate/{token}", route(validate))
        .fallback(async || {
            (StatusCode::NOT_FOUND, "The paths are /mutate, /validate and /healthz.\n")
        })
        .layer(DefaultBodyLimit::max(MAX_BYTES))
}

/// Allows anything but a pod as it is. A pod that is over a limit is denied, since an error would
/// let it through unchecked.
fn reply(shared: &Shared, body: &[u8], handler: Handler) -> Result<Json<Value>, Refusal> {
    let Review { request } = serde_json::from_slice(body).map_err(|_| NO_REVIEW)?;
    let is_pod = request.kind.as_ref().is_some_and(|kind| kind.kind == "Pod")
        && request.sub_resource.is_none()
        && request.object.is_some();
    let mut response = json!({"uid": request.uid, "allowed": true});
    match if is_pod { handler(shared, &request) } else { Ok(None) } {
        Ok(None) => {}
        Ok(Some(patch)) => {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(patch).into();
        }
        Err(error) => {
            response["allowed"] = false.into();
            response["status"] = json!({"code": 400, "message": error.to_string()});
        }
    }
    Ok(Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    ))
}

fn parse(object: Option<&RawValue>) -> Result<Value, gpuwarden_admit::Error> {
    object.map_or(Ok(Value::Null), |text| kube::parse_pod(text.get()))
}

fn mutate(shared: &Shared, request: &Request) -> Result<Option<String>, gpuwarden_admit::Error> {
    if request.operation.as_deref() != Some("CREATE") {
        return Ok(None);
    }
    let (pod, is_dry_run) = (parse(request.object)?, request.dry_run == Some(true));
    kube::validate(&Value::Null, &pod)?;
    let Some(new) = shared.cluster().admit(&pod, &request.uid, is_dry_run, Instant::now()) else {
        return Ok(None);
    };
    if !is_dry_run {
        let decision = new["metadata"]["labels"][DECISION].as_str().unwrap_or_default();
        (shared.log)(&format!("{}: {decision}", name_of(&new)));
    }
    Ok(Some(json_patch::diff(&pod, &new).to_string()))
}

fn validate(_: &Shared, request: &Request) -> Result<Option<String>, gpuwarden_admit::Error> {
    kube::validate(&parse(request.old_object)?, &parse(request.object)?).map(|()| None)
}
