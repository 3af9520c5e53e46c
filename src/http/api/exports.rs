//! The catalog and its lineage, in other programs' formats.

use axum::{
    Json,
    extract::{Query, State},
    http::header,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa_axum::routes;

use super::{Reply, Routes, blocking};
use crate::{
    catalog::spec::CatalogFile,
    governance::export,
    http::{Api, Shared, problem::Problem},
    lineage::export::Drawing,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(catalog))
        .routes(routes!(asyncapi))
        .routes(routes!(open_lineage))
        .routes(routes!(mermaid))
        .routes(routes!(schema))
}

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// YAML in place of JSON.
    #[serde(default)]
    yaml: bool,
}

impl Wanted {
    fn write(&self, document: impl Serialize) -> Result<Response, Problem> {
        match self.yaml {
            true => Ok((
                [(header::CONTENT_TYPE, "application/yaml")],
                serde_saphyr::to_string(&document).map_err(Problem::bad_request)?,
            )
                .into_response()),
            false => Ok(Json(document).into_response()),
        }
    }
}

/// The catalog as one file, with its secrets hidden
#[utoipa::path(get, path = "/api/v1/export/catalog", tag = "exports", security(("token" = ["read"])), params(Wanted),
    responses((status = 200, description = "The document", content((Value = "application/json"), (String = "application/yaml")))))]
async fn catalog(State(api): State<Shared>, Query(wanted): Query<Wanted>) -> Result<Response, Problem> {
    blocking(api, move |api| wanted.write(export::catalog(&api.governance.catalog()))).await
}

/// The topics as AsyncAPI 3
#[utoipa::path(get, path = "/api/v1/export/asyncapi", tag = "exports", security(("token" = ["read"])), params(Wanted),
    responses((status = 200, description = "The document", content((Value = "application/json"), (String = "application/yaml")))))]
async fn asyncapi(State(api): State<Shared>, Query(wanted): Query<Wanted>) -> Result<Response, Problem> {
    blocking(api, move |api| {
        wanted.write(export::asyncapi(&api.governance.catalog(), api.services().config.kafka.as_ref()))
    })
    .await
}

fn drawing(api: &Api) -> Drawing {
    api.services().lineage.read(&api.governance.catalog(), |graph| graph.draw("", usize::MAX))
}

/// Lineage as a list of OpenLineage job events
#[utoipa::path(get, path = "/api/v1/export/openlineage", tag = "exports", security(("token" = ["read"])))]
async fn open_lineage(State(api): State<Shared>) -> Reply {
    blocking(api, |api| Ok::<_, Problem>(drawing(api).open_lineage(api.services().config.kafka.as_ref()).into()))
        .await
        .map(Json)
}

/// Lineage as a Mermaid chart
#[utoipa::path(get, path = "/api/v1/export/mermaid", tag = "exports", security(("token" = ["read"])), responses((status = 200, description = "The chart", content_type = "text/plain")))]
async fn mermaid(State(api): State<Shared>) -> Result<String, Problem> {
    blocking(api, |api| Ok::<_, Problem>(drawing(api).mermaid())).await
}

/// A JSON Schema of catalog files, for editors
#[utoipa::path(get, path = "/api/v1/export/schema", tag = "exports", security(("token" = ["read:limited", "subscribe"])))]
async fn schema() -> Json<schemars::Schema> {
    Json(schemars::schema_for!(CatalogFile))
}
