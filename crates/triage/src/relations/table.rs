//! Each way in which one object names or selects another.

use crate::kind::{CLAIM, DEPLOYMENT, Kind, NODE, POD, SERVICE, STATEFUL_SET};
use Base::Kinds;
use Form::{Labels, Name, Object, Selector};

pub(super) struct Rule {
    pub(super) base: Base,
    pub(super) path: &'static str,
    pub(super) form: Form,
    /// For [`Form::Object`], the kind that is meant unless another is named.
    pub(super) to: Kind<'static>,
    pub(super) via: &'static str,
}

/// Where a rule's path begins.
#[derive(Clone, Copy)]
pub(super) enum Base {
    /// At a pod, and at the template of each kind that makes pods.
    Pod,
    Kinds(&'static [Kind<'static>]),
}

/// What is at a rule's path.
#[derive(Clone, Copy)]
pub(super) enum Form {
    /// An object that has a name under this key.
    Name(&'static str),
    /// An object with a `name`, and maybe a group, a kind and a namespace.
    Object,
    /// The labels that pods must have. Without any, none is selected.
    Labels,
    /// `matchLabels` and `matchExpressions`. Without any, all are selected.
    Selector,
}

const CONFIG_MAP: Kind<'_> = ("", "ConfigMap");
const SECRET: Kind<'_> = ("", "Secret");
const GATEWAYS: &str = "gateway.networking.k8s.io";
const DRA: &str = "resource.k8s.io";
const DEVICE_CLASS: Kind<'_> = (DRA, "DeviceClass");
const DEVICE_CLAIM: Base = Kinds(&[(DRA, "ResourceClaim")]);
const CLAIM_TEMPLATE: Base = Kinds(&[(DRA, "ResourceClaimTemplate")]);
const INGRESS: Base = Kinds(&[("networking.k8s.io", "Ingress")]);
const ROUTES: Base = Kinds(&[
    (GATEWAYS, "HTTPRoute"),
    (GATEWAYS, "GRPCRoute"),
    (GATEWAYS, "TLSRoute"),
    (GATEWAYS, "TCPRoute"),
    (GATEWAYS, "UDPRoute"),
]);

const fn rule(
    base: Base,
    path: &'static str,
    form: Form,
    to: Kind<'static>,
    via: &'static str,
) -> Rule {
    Rule {
        base,
        path,
        form,
        to,
        via,
    }
}

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    rule(Base::Pod, "spec", Name("nodeName"), NODE, "node"),
    rule(Base::Pod, "spec", Name("serviceAccountName"), ("", "ServiceAccount"), "service account"),
    rule(Base::Pod, "spec.imagePullSecrets.*", Name("name"), SECRET, "image pull"),
    rule(Base::Pod, "spec.volumes.*.configMap", Name("name"), CONFIG_MAP, "volume"),
    rule(Base::Pod, "spec.volumes.*.secret", Name("secretName"), SECRET, "volume"),
    rule(Base::Pod, "spec.volumes.*.projected.sources.*.configMap", Name("name"), CONFIG_MAP, "volume"),
    rule(Base::Pod, "spec.volumes.*.projected.sources.*.secret", Name("name"), SECRET, "volume"),
    rule(Base::Pod, "spec.volumes.*.persistentVolumeClaim", Name("claimName"), CLAIM, "volume"),
    rule(Base::Pod, "spec.containers|initContainers.*.env.*.valueFrom.configMapKeyRef", Name("name"), CONFIG_MAP, "env"),
    rule(Base::Pod, "spec.containers|initContainers.*.env.*.valueFrom.secretKeyRef", Name("name"), SECRET, "env"),
    rule(Base::Pod, "spec.containers|initContainers.*.envFrom.*.configMapRef", Name("name"), CONFIG_MAP, "env"),
    rule(Base::Pod, "spec.containers|initContainers.*.envFrom.*.secretRef", Name("name"), SECRET, "env"),
    rule(Base::Pod, "spec.resourceClaims.*", Name("resourceClaimName"), (DRA, "ResourceClaim"), "device claim"),
    rule(Base::Pod, "spec.resourceClaims.*", Name("resourceClaimTemplateName"), (DRA, "ResourceClaimTemplate"), "device claim"),
    rule(Kinds(&[POD]), "status.resourceClaimStatuses.*", Name("resourceClaimName"), (DRA, "ResourceClaim"), "device claim"),
    rule(DEVICE_CLAIM, "spec.devices.requests.*.exactly", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(DEVICE_CLAIM, "spec.devices.requests.*.firstAvailable.*", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(DEVICE_CLAIM, "spec.devices.requests.*", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(CLAIM_TEMPLATE, "spec.spec.devices.requests.*.exactly", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(CLAIM_TEMPLATE, "spec.spec.devices.requests.*.firstAvailable.*", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(CLAIM_TEMPLATE, "spec.spec.devices.requests.*", Name("deviceClassName"), DEVICE_CLASS, "class"),
    rule(Kinds(&[STATEFUL_SET]), "spec", Name("serviceName"), SERVICE, "service name"),
    rule(Kinds(&[CLAIM]), "spec", Name("volumeName"), ("", "PersistentVolume"), "volume"),
    rule(Kinds(&[CLAIM]), "spec", Name("storageClassName"), ("storage.k8s.io", "StorageClass"), "class"),
    rule(Kinds(&[SERVICE]), "spec.selector", Labels, POD, "selector"),
    rule(Kinds(&[("policy", "PodDisruptionBudget")]), "spec.selector", Selector, POD, "selector"),
    rule(Kinds(&[("networking.k8s.io", "NetworkPolicy")]), "spec.podSelector", Selector, POD, "selector"),
    rule(INGRESS, "spec.defaultBackend.service", Name("name"), SERVICE, "backend"),
    rule(INGRESS, "spec.rules.*.http.paths.*.backend.service", Name("name"), SERVICE, "backend"),
    rule(INGRESS, "spec.tls.*", Name("secretName"), SECRET, "certificate"),
    rule(ROUTES, "spec.rules.*.backendRefs.*", Object, SERVICE, "backend"),
    rule(ROUTES, "spec.parentRefs.*", Object, (GATEWAYS, "Gateway"), "parent"),
    rule(Kinds(&[("autoscaling", "HorizontalPodAutoscaler")]), "spec.scaleTargetRef", Object, DEPLOYMENT, "scale target"),
];
