//! The system calls that would lead past Landlock.

use std::collections::BTreeMap;

use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, NETLINK_ROUTE, SOCK_DGRAM, SOCK_RAW, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

const ALWAYS: &[c_long] = &[
    // It can open sockets unseen.
    libc::SYS_io_uring_setup,
    // The user's keys.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Memory and queues that other processes share.
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
    libc::SYS_msgctl,
    libc::SYS_msgget,
    libc::SYS_msgrcv,
    libc::SYS_msgsnd,
    libc::SYS_semctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_shmget,
];

/// They change a file's mode, owner, times or attributes.
const METADATA: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fchown,
    libc::SYS_fchownat,
    libc::SYS_fremovexattr,
    libc::SYS_fsetxattr,
    libc::SYS_lremovexattr,
    libc::SYS_lsetxattr,
    libc::SYS_removexattr,
    libc::SYS_setxattr,
    libc::SYS_utimensat,
    // `fchmodat2`, `setxattrat`, `removexattrat` and `file_setattr`, on every architecture.
    452,
    463,
    466,
    469,
];
const OLDER_METADATA: &[c_long] = cfg_select! {
    target_arch = "x86_64" => {
        &[libc::SYS_chmod, libc::SYS_chown, libc::SYS_futimesat, libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes]
    }
    _ => { &[] }
};
/// `FS_IOC_SETFLAGS` and `FS_IOC_FSSETXATTR`.
const METADATA_IOCTLS: [i32; 2] = [0x4008_6602, 0x401c_5820];

/// On x86-64, each call has a second number, for programs with 32-bit pointers.
const X32: c_long = 0x4000_0000;
const SOCKET_TYPE: u64 = 0xf;

pub(super) fn program(has_network: bool, sets_modes: bool) -> Result<BpfProgram, BackendError> {
    let mut families = vec![(0, Ne, AF_NETLINK)];
    if has_network {
        families.extend([(0, Ne, AF_INET), (0, Ne, AF_INET6)]);
    }
    // Programs ask the kernel for the machine's addresses.
    let other_netlink = [(0, Eq, AF_NETLINK), (2, Ne, NETLINK_ROUTE)];
    // Half of a pair of datagram sockets can be aimed at any other socket.
    let pairs = vec![
        when(&[(0, Ne, AF_UNIX)])?,
        when(&[(1, MaskedEq(SOCKET_TYPE), SOCK_DGRAM)])?,
        when(&[(1, MaskedEq(SOCKET_TYPE), SOCK_RAW)])?,
    ];
    let mut refused = BTreeMap::from([
        (
            libc::SYS_socket,
            vec![when(&families)?, when(&other_netlink)?],
        ),
        (libc::SYS_socketpair, pairs),
        // A limit on another process can kill it.
        (libc::SYS_prlimit64, vec![when(&[(0, Ne, 0)])?]),
    ]);
    refused.extend(ALWAYS.iter().map(|&call| (call, Vec::new())));
    if !sets_modes {
        refused.extend(
            METADATA
                .iter()
                .chain(OLDER_METADATA)
                .map(|&call| (call, Vec::new())),
        );
        let ioctls = METADATA_IOCTLS.iter().map(|&it| when(&[(1, Eq, it)]));
        refused.insert(libc::SYS_ioctl, ioctls.collect::<Result<_, _>>()?);
    }
    if cfg!(target_arch = "x86_64") {
        let twins = Vec::from_iter(refused.keys().map(|call| (call | X32, Vec::new())));
        refused.extend(twins);
    }
    let refusal = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, architecture)?.try_into()
}

/// A rule that holds if each argument, by its place, compares so with its value.
fn when(conditions: &[(u8, SeccompCmpOp, i32)]) -> Result<SeccompRule, BackendError> {
    let conditions = conditions
        .iter()
        .cloned()
        .map(|(place, comparison, value)| {
            let value = value.cast_unsigned().into();
            SeccompCondition::new(place, SeccompCmpArgLen::Dword, comparison, value)
        });
    SeccompRule::new(conditions.collect::<Result<_, _>>()?)
}
