//! Creating, redefining and deleting the API's own scalers.

use std::sync::Arc;

use trimtab_control::catalog::{OverlayChange, Refusal, View};
use trimtab_control::config::MAX_SCALERS;
use trimtab_control::edit::{Edit, Note};
use trimtab_control::record::json;
use trimtab_control::registry::Pulled;
use trimtab_control::rollout::Overlay;
use trimtab_control::{
    Definition, Error, ErrorKind, Origin, PolicyFinder, Registry, ResolvedScaler,
};
use trimtab_core::spec::{Invalid, ScalerSpec, require};
use trimtab_oci::is_reference;

use super::Result;
use super::scalers::detail;
use crate::api::call::{Call, Json, NoQuery};
use crate::api::reply::Created;
use crate::api::types::{Code, Problem, ScalerDetail};

type Define = Call<NoQuery, Json<ScalerSpec>>;

pub async fn create_scaler(call: Define) -> Result<Created<ScalerDetail>> {
    let name = &call.body.0.name;
    if !call.caller.sees(name) {
        let why = Invalid::new("name", "the token is limited to other names");
        return Err(Error::at(ErrorKind::Forbidden, why).into());
    }
    let resolved = resolve(&call, None).await?;
    let edit = call.api.editor.edit().await?;
    if call.api.catalog.view(name).is_some() {
        return Err(Problem::new(
            Code::Conflict,
            format!("there is already a scaler named `{name}`"),
        ));
    }
    if call.api.catalog.inventory().count() >= MAX_SCALERS {
        return Err(Problem::new(Code::Full, format!("there are {MAX_SCALERS} scalers already")));
    }
    install(&call, edit, resolved, None).await.map(Created)
}

pub async fn replace_scaler(call: Define) -> Result<ScalerDetail> {
    let before = own(call.scaler()?)?;
    if call.if_match.is_none() {
        let why =
            "give the revision that you read as If-Match, so that nobody's change is overwritten";
        return Err(Problem::new(Code::RevisionRequired, why));
    }
    require(call.body.0.name == call.path.scaler, "name", || "a scaler cannot be renamed".into())?;
    let resolved = resolve(&call, Some(before.spec())).await?;
    let edit = call.api.editor.edit().await?;
    install(&call, edit, resolved, Some(own(call.scaler()?)?)).await
}

pub async fn delete_scaler(call: Call) -> Result<()> {
    let edit = call.api.editor.edit().await?;
    let (catalog, name) = (&call.api.catalog, &call.path.scaler);
    // A scaler that is no longer defined may have left its pause or promotion behind.
    if catalog.view(name).is_some() || catalog.inventory().stored_overlay(name).is_none() {
        own(call.scaler()?)?;
    }
    let note = Note::new(call.caller.name(), "scaler", "delete", name, "");
    Ok(catalog.delete(&edit, name, note).await?)
}

fn own(view: View) -> Result<View> {
    if view.definition.origin == Origin::Api {
        return Ok(view);
    }
    let (name, origin) = (&view.name, view.definition.origin.as_str());
    Err(Problem::new(
        Code::Conflict,
        format!("`{name}` has the origin `{origin}`, and can be redefined or deleted only there"),
    ))
}

/// Its definition names each pushed or pulled policy by the whole digest.
async fn resolve(call: &Define, before: Option<&ScalerSpec>) -> Result<Arc<ResolvedScaler>> {
    let mut spec = call.body.0.clone();
    spec.validate()?;
    let (environment, mut pulled) = (call.api.catalog.environment(), Pulled::new());
    environment
        .require_token_allowed(call.caller.name(), &spec, before)
        .map_err(|invalid| Error::at(ErrorKind::Forbidden, invalid))?;
    for (path, reference) in spec.references_mut() {
        // What the scaler has already, it may keep, whoever pushed it.
        let had = before.is_some_and(|before| before.references().any(|had| had == reference));
        let record = match had && !is_reference(reference) {
            true => call.api.registry.find_stored(reference, None),
            false => call.api.puller.find(reference, &call.caller, &environment).await,
        };
        let record = record.map_err(|error| error.of_key(&path))?;
        let exact = record.exact_reference();
        *reference = match exact.split_once('@').filter(|_| is_reference(reference)) {
            // The tag stays, for people to read.
            Some((_, digest)) => format!("{}@{digest}", reference.split('@').next().unwrap_or("")),
            None => exact,
        };
        pulled.insert(reference.clone(), Ok(record));
    }
    let resolve = move |registry: &Registry| {
        let mut policies = PolicyFinder::new(registry.sandbox(), Some(registry), &environment);
        policies.pulled = pulled;
        Ok(ResolvedScaler::new(Definition::of_api(spec), &environment, &mut policies)?)
    };
    Ok(call.api.registry.run_queued(resolve).await?)
}

fn check(call: &Define, edit: &Edit<'_>, resolved: &ResolvedScaler) -> Result<(), Error> {
    let Call { api, caller, .. } = call;
    // A version may have been deleted before the edit began.
    for reference in resolved.definition.spec.references().filter(|it| !is_reference(it)) {
        api.registry.find_stored(reference, None).map_err(|error| error.of_key("policy"))?;
    }
    for (index, identity) in resolved.identities().enumerate() {
        let is_its_own =
            api.catalog.inventory().owner(identity) == Some(resolved.definition.name());
        if !is_its_own && !caller.may_take(identity) {
            let why = format!("`{identity}` is not among the token's targets");
            let invalid = Invalid::new(format!("targets[{index}].resource"), why);
            return Err(Error::at(ErrorKind::Forbidden, invalid));
        }
    }
    api.catalog.check(edit, resolved).map_err(|refusal| match refusal {
        Refusal::Invalid(invalid) => invalid.into(),
        Refusal::TargetTaken(taken) if !caller.sees(&taken.owner) => {
            Error::at(ErrorKind::Conflict, taken.hiding_owner())
        }
        conflict => Error::at(ErrorKind::Conflict, conflict.into_invalid()),
    })
}

async fn install(
    call: &Define,
    edit: Edit<'_>,
    resolved: Arc<ResolvedScaler>,
    before: Option<View>,
) -> Result<ScalerDetail> {
    check(call, &edit, &resolved)?;
    let (by, spec) = (call.caller.name(), resolved.definition.spec.clone());
    let name = spec.name.clone();
    let verb = if before.is_some() { "update" } else { "create" };
    let mut notes = vec![Note::new(by, "scaler", verb, &name, &json(&spec))];
    let mut overlay = before.map(|view| Overlay::clone(&view.overlay)).unwrap_or_default();
    notes.extend(
        overlay.supersede(&resolved, call.now(), by).iter().map(|step| Note::of_step(&name, step)),
    );
    overlay.pins.retain(|pinned, _| spec.targets.iter().any(|target| target.name == *pinned));
    overlay.definition = Some(spec);
    let change = OverlayChange { overlay, notes, along: Vec::new(), redefined: Some(resolved) };
    call.api.catalog.save(&edit, &name, change).await?;
    drop(edit);
    detail(&call.api, &call.caller, &name).await
}
