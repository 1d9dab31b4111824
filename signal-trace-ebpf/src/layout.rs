//! Where the running kernel keeps the members that the programs read.
//!
//! Rust has no CO-RE, so the loader looks each path up in the kernel's BTF and passes the offsets in.

macro_rules! layout {
    (
        $(#[$about:meta])* $layout:ident($($(#[$doc:meta])* $given:ident,)*);
        $($name:ident: $path:literal,)*
    ) => {
        shared! {
            $(#[$about])*
            pub struct $layout {
                $(#[doc = concat!("`", $path, "`")] pub $name: u32,)*
                $($(#[$doc])* pub $given: u32,)*
            }
        }

        impl $layout {
            /// Asks `offset` for each `struct.member.member` path.
            ///
            /// # Errors
            ///
            /// The first error that `offset` returns.
            pub fn resolve<E>(
                $($given: u32,)*
                mut offset: impl FnMut(&'static str) -> Result<u32, E>,
            ) -> Result<Self, E> {
                Ok(Self { $($name: offset($path)?,)* $($given,)* })
            }
        }
    };
}

layout! {
    /// Member offsets, in bytes.
    Layout(
        /// The index of the memory controller in `css_set.subsys`.
        memory_controller,
    );
    task_flags: "task_struct.flags",
    task_tid: "task_struct.pid",
    task_tgid: "task_struct.tgid",
    task_pid: "task_struct.thread_pid",
    task_leader: "task_struct.group_leader",
    task_parent: "task_struct.real_parent",
    task_children: "task_struct.children",
    task_sibling: "task_struct.sibling",
    task_start: "task_struct.start_time",
    task_boot_start: "task_struct.start_boottime",
    task_comm: "task_struct.comm",
    task_cred: "task_struct.real_cred",
    task_exec_id: "task_struct.self_exec_id",
    task_exit_code: "task_struct.exit_code",
    task_pending: "task_struct.pending.signal",
    task_signal: "task_struct.signal",
    task_sighand: "task_struct.sighand",
    task_mm: "task_struct.mm",
    task_cgroups: "task_struct.cgroups",
    task_files: "task_struct.files",
    files_table: "files_struct.fdt",
    table_size: "fdtable.max_fds",
    table_files: "fdtable.fd",
    file_private: "file.private_data",
    socket_file: "socket.file",
    socket_sock: "socket.sk",
    sock_state: "sock.__sk_common.skc_state",
    sock_family: "sock.__sk_common.skc_family",
    signal_flags: "signal_struct.flags",
    signal_live: "signal_struct.live",
    signal_exit_code: "signal_struct.group_exit_code",
    signal_pending: "signal_struct.shared_pending.signal",
    signal_pids: "signal_struct.pids",
    signal_leader: "signal_struct.leader",
    signal_tty: "signal_struct.tty",
    sighand_actions: "sighand_struct.action",
    action_handler: "k_sigaction.sa.sa_handler",
    action_flags: "k_sigaction.sa.sa_flags",
    siginfo_code: "kernel_siginfo.si_code",
    pid_level: "pid.level",
    pid_numbers: "pid.numbers",
    cred_uid: "cred.uid",
    mm_arg_start: "mm_struct.arg_start",
    mm_arg_end: "mm_struct.arg_end",
    mm_exe: "mm_struct.exe_file",
    file_dentry: "file.f_path.dentry",
    dentry_name: "dentry.d_name.name",
    dentry_parent: "dentry.d_parent",
    task_fs: "task_struct.fs",
    fs_root: "fs_struct.root",
    fs_cwd: "fs_struct.pwd",
    path_mount: "path.mnt",
    path_dentry: "path.dentry",
    vfsmount_root: "vfsmount.mnt_root",
    mount_inner: "mount.mnt",
    mount_parent: "mount.mnt_parent",
    mount_point: "mount.mnt_mountpoint",
    binprm_filename: "linux_binprm.filename",
    css_set_cgroup: "css_set.dfl_cgrp",
    css_set_controllers: "css_set.subsys",
    css_cgroup: "cgroup_subsys_state.cgroup",
    cgroup_parent: "cgroup.self.parent",
    cgroup_root: "cgroup.root",
    cgroup_node: "cgroup.kn",
    root_controllers: "cgroup_root.subsys_mask",
    root_number: "cgroup_root.hierarchy_id",
    node_id: "kernfs_node.id",
    node_name: "kernfs_node.name",
    memcg_counter: "mem_cgroup.memory",
    counter_usage: "page_counter.usage",
    counter_max: "page_counter.max",
    counter_parent: "page_counter.parent",
}

layout! {
    /// The same for the programs that watch clients. A kernel that lacks one runs the others.
    SocketLayout(
        /// The reason for dropping a packet that has no socket.
        no_socket,
        /// The length of a jiffy, in nanoseconds.
        jiffy,
    );
    protocol: "sock.sk_protocol",
    net: "sock.__sk_common.skc_net.net",
    net_cookie: "net.net_cookie",
    local_v4: "sock.__sk_common.skc_rcv_saddr",
    local_v6: "sock.__sk_common.skc_v6_rcv_saddr",
    local_port: "inet_sock.inet_sport",
    bound_port: "sock.__sk_common.skc_num",
    peer_v4: "sock.__sk_common.skc_daddr",
    peer_v6: "sock.__sk_common.skc_v6_daddr",
    peer_port: "sock.__sk_common.skc_dport",
    queue: "sock.sk_ack_backlog",
    queue_limit: "sock.sk_max_ack_backlog",
    reuse_group: "sock.sk_reuseport_cb",
    shutdown: "sock.sk_shutdown",
    received: "tcp_sock.rcv_nxt",
    read: "tcp_sock.copied_seq",
    last_segment: "tcp_sock.snd_wl1",
    written: "tcp_sock.write_seq",
    acknowledged: "tcp_sock.snd_una",
    segments_in: "tcp_sock.data_segs_in",
    segments_out: "tcp_sock.data_segs_out",
    last_received: "inet_connection_sock.icsk_ack.lrcvtime",
    packet_head: "sk_buff.head",
    packet_ip: "sk_buff.network_header",
    packet_tcp: "sk_buff.transport_header",
    packet_device: "sk_buff.dev",
    device_net: "net_device.nd_net.net",
}

/// Stands for what a kernel may lack: the memory controller, IPv6, and reasons for dropping packets.
pub const ABSENT: u32 = u32::MAX;
