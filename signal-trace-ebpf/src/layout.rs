//! Where the running kernel keeps the members that the programs read.
//!
//! Rust has no CO-RE, so the loader looks each path up in the kernel's BTF and passes the offsets in.

macro_rules! layout {
    ($($name:ident: $path:literal,)*) => {
        shared! {
            /// Member offsets, in bytes.
            pub struct Layout {
                $(#[doc = concat!("`", $path, "`")] pub $name: u32,)*
                /// The index of the memory controller in `css_set.subsys`.
                pub memory_controller: u32,
            }
        }

        impl Layout {
            /// Asks `offset` for each `struct.member.member` path.
            ///
            /// # Errors
            ///
            /// The first error that `offset` returns.
            pub fn resolve<E>(
                memory_controller: u32,
                mut offset: impl FnMut(&'static str) -> Result<u32, E>,
            ) -> Result<Self, E> {
                Ok(Self { $($name: offset($path)?,)* memory_controller })
            }
        }
    };
}

layout! {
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

/// The value of `memory_controller`, and of the offsets that go with it, on a kernel without one.
pub const ABSENT: u32 = u32::MAX;
