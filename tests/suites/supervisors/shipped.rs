//! What the tarball has for a fleet.

use signal_trace_tests::Lab;

/// Unpacks the tarball in `lab`, and gives the kubelet the image that the `DaemonSet` names.
/// Returns that name.
pub fn build_image(lab: &Lab) -> String {
    lab.run("tar -xf /opt/guest/signal-trace.tar.gz --strip-components 1");
    let manifest = lab.read("deploy/daemonset.yaml");
    let image = manifest.lines().find_map(|line| line.trim().strip_prefix("image: "));
    let image = image.expect("an image");
    lab.run(&format!("docker build -f deploy/Dockerfile -t {image} ."));
    lab.run(&format!("docker save -o image.tar {image}"));
    lab.run("ctr --namespace k8s.io images import image.tar");
    image.into()
}

/// The template of a `DaemonSet`'s manifest, as the manifest of a pod.
pub fn pod_of(daemon_set: &str, name: &str) -> String {
    let (_, template) = daemon_set.split_once("  template:\n    metadata:").expect("a template");
    // A static pod can have no ConfigMap, and an absent one is an empty volume.
    let template =
        template.replace("configMap: {name: signal-trace, optional: true}", "emptyDir: {}");
    let template = template.replace("\n    ", "\n");
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\n  namespace: kube-system{template}"
    )
}
