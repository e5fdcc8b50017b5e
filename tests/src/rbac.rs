//! Users, and their rights.

use crate::{Client, eventually, text, unique, wait_for};
use anyhow::{Context, Result};
use serde_json::{Value, json};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";

/// A service account with a name of its own, and a token of it.
pub struct Account {
    pub user: String,
    pub token: String,
    /// Deleting this makes the token invalid.
    pub path: String,
}

/// Rights that someone has been given.
pub struct Grant {
    binding: String,
    review: Value,
}

impl Account {
    pub async fn new(admin: &Client, namespace: &str) -> Result<Self> {
        let name = unique("account");
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        admin
            .create(&accounts, &json!({"metadata": {"name": name}}))
            .await?;
        let path = format!("{accounts}/{name}");
        Ok(Self {
            user: format!("system:serviceaccount:{namespace}:{name}"),
            token: issue_token(admin, &path).await?,
            path,
        })
    }

    /// Another token, as each pod of the account gets.
    pub async fn new_token(&self, admin: &Client) -> Result<String> {
        issue_token(admin, &self.path).await
    }
}

async fn issue_token(admin: &Client, account: &str) -> Result<String> {
    let (tokens, request) = (format!("{account}/token"), json!({"spec": {}}));
    let issued = admin.create(&tokens, &request).await?;
    Ok(text(&issued["status"]["token"])?.to_owned())
}

/// A rule for resources of the core group.
pub fn rule(verbs: &[&str], resources: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": resources, "verbs": verbs})
}

impl Grant {
    /// Gives `user` a rule, in a namespace or else everywhere, and waits until it holds.
    pub async fn new(
        admin: &Client,
        user: &str,
        namespace: Option<&str>,
        rule: Value,
    ) -> Result<Self> {
        let name = unique("grant");
        let role = json!({"metadata": {"name": name}, "rules": [rule]});
        admin.create(&format!("{RBAC}/clusterroles"), &role).await?;
        let bindings = match namespace {
            Some(namespace) => format!("{RBAC}/namespaces/{namespace}/rolebindings"),
            None => format!("{RBAC}/clusterrolebindings"),
        };
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        });
        admin.create(&bindings, &binding).await?;

        let verb = &rule["verbs"][0];
        let mut spec = json!({"user": user});
        match rule["nonResourceURLs"][0].as_str() {
            Some(path) => spec["nonResourceAttributes"] = json!({"verb": verb, "path": path}),
            None => {
                let resource = rule["resources"][0].as_str().context("no resource")?;
                let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
                spec["resourceAttributes"] = json!({
                    "subresource": subresource,
                    "verb": verb,
                    "group": rule["apiGroups"][0],
                    "resource": resource,
                    "name": rule["resourceNames"][0],
                    "namespace": namespace,
                });
            }
        }
        let grant = Self {
            binding: format!("{bindings}/{name}"),
            review: json!({"spec": spec}),
        };
        grant.until_allowed_is(admin, true).await?;
        Ok(grant)
    }

    /// Waits until it no longer holds.
    pub async fn revoke(self, admin: &Client) -> Result<()> {
        admin.delete(&self.binding).await?;
        self.until_allowed_is(admin, false).await
    }

    async fn until_allowed_is(&self, admin: &Client, allowed: bool) -> Result<()> {
        eventually("the authorizer to catch up", || async {
            let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
            let review = admin.create(reviews, &self.review).await?;
            wait_for!(review["status"]["allowed"] == allowed, "{review}");
            Ok(())
        })
        .await
    }
}
