//! The hidden command in which the tool reads another process's memory.

#[derive(clap::Args)]
pub struct Look {
    pid: u32,
    #[arg(long)]
    no_stacks: bool,
}

impl Look {
    pub fn run(&self) -> anyhow::Result<u8> {
        crate::observe::look::serve(self.pid, !self.no_stacks).map(|()| 0)
    }
}
