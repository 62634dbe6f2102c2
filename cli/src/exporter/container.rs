//! The container and the pod that a cgroup path names.
//!
//! The cgroupfs driver writes `/kubepods/burstable/pod<uid>/<id>` and `/docker/<id>`; the systemd
//! driver writes `kubepods-burstable-pod<uid>.slice/<runtime>-<id>.scope`. Both are found on
//! cgroup v1 and v2. Where containers nest, the innermost counts.

pub fn container_id(cgroup: &str) -> Option<&str> {
    // A container's monitor has its id in the path, but runs outside it.
    let parts = cgroup.rsplit('/').filter(|part| !part.contains("conmon"));
    parts.flat_map(words).find(|word| word.len() == 64 && is_hex(word))
}

pub fn pod_uid(cgroup: &str) -> Option<String> {
    cgroup.rmatch_indices("pod").find_map(|(start, marker)| {
        let uid = cgroup[start + marker.len()..].split(['/', '.', ':']).next()?.replace('_', "-");
        let lengths: Vec<usize> = uid.split('-').map(str::len).collect();
        // A static pod has a hash in place of a UUID.
        let well_formed = matches!(lengths[..], [8, 4, 4, 4, 12] | [32]);
        (well_formed && uid.split('-').all(is_hex)).then_some(uid)
    })
}

fn words(part: &str) -> impl Iterator<Item = &str> {
    part.split(['-', '.', ':'])
}

fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    const UID: &str = "2c48913c-b29f-11e7-9350-020968147796";

    fn parse(template: &str) -> (Option<String>, Option<String>) {
        let path = template.replace("{id}", ID).replace("{uid}", UID);
        let path = path.replace("{u_id}", &UID.replace('-', "_"));
        (container_id(&path).map(String::from), pod_uid(&path))
    }

    #[test]
    fn pods_are_found_under_both_cgroup_drivers() {
        for path in [
            "/kubepods/burstable/pod{uid}/{id}",
            "/kubepods/pod{uid}/crio-{id}",
            "/kubepods.slice/kubepods-pod{u_id}.slice/cri-containerd-{id}.scope",
            "/kubepods.slice/kubepods-pod{u_id}.slice/crio-{id}.scope/container",
            "/system.slice/containerd.service/kubepods-burstable-pod{u_id}.slice:cri-containerd:{id}",
            "/../../kubepods-besteffort-pod{u_id}.slice/docker-{id}.scope",
            &format!("/docker/{}/kubelet/kubepods/pod{{uid}}/{{id}}", "f".repeat(64)),
        ] {
            assert_eq!(parse(path), (Some(ID.into()), Some(UID.into())), "{path}");
        }
        assert_eq!(pod_uid(&format!("/kubepods/pod{}/x", &ID[..32])).unwrap(), &ID[..32]);
    }

    #[test]
    fn containers_are_found_without_a_pod() {
        for path in [
            "/docker/{id}",
            "/system.slice/docker-{id}.scope",
            "/machine.slice/libpod-{id}.scope/container",
            "/ecs/0123456789abcdef0123456789abcdef/{id}",
        ] {
            assert_eq!(parse(path), (Some(ID.into()), None), "{path}");
        }
    }

    #[test]
    fn other_cgroups_name_neither() {
        for path in [
            "",
            "/",
            "/system.slice/podman.service",
            "/machine.slice/libpod-conmon-{id}.scope",
            "/docker/{id}0",
            "/pod\u{e9}/pod",
        ] {
            assert_eq!(parse(path), (None, None), "{path}");
        }
    }
}
