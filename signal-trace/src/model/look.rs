//! One look into a process whose drain lasts.

use serde::{Deserialize, Serialize};

use super::{Name, Stack, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Look {
    /// Those that matter most come first.
    pub stacks: Vec<Stack>,
    /// Why they have no frames.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unread: Option<Name>,
    /// The runtime has taken a signal, and has not yet called the program's handler.
    #[serde(skip_serializing_if = "is_default")]
    pub handler_is_due: bool,
}
