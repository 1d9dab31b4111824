//! The commands that look at running processes, other than the TUI.

use std::{
    io::{Read as _, Write as _},
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::{Signal, kill};
use serde_json::Value;

use super::{Figure, Target, delays, least, milliseconds};
use crate::bench::{
    process::{self, Running},
    storm::{self, Storm},
    tracer::DETACHED,
};

pub fn start(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let mut storm = Storm::start()?;
    storm.order(&format!("crowd drains {}", 2_000 * scale))?;
    let time = |targets: &str| {
        let arguments: Vec<_> = ["--json"].into_iter().chain(targets.split_whitespace()).collect();
        let ms = least(|| {
            thread::sleep(DETACHED);
            let started = Instant::now();
            let (_tool, said) = storm.spawn(tool, &arguments)?;
            process::wait_for(r#""ready""#, said)?;
            Ok(started.elapsed().as_secs_f64() * 1e3)
        })?;
        Ok(Target::AtMost(100.0).on(format!("{}: ms until ready", arguments.join(" ")), ms))
    };
    // The second pid has no descendant, and the first has them all.
    ["", "--pid 2", "--pid 1", "--name api-*", "--cgroup /api.slice"]
        .into_iter()
        .map(time)
        .collect()
}

/// A flood, and a process apart from it, the first of the crowd.
pub fn busy_storm(scale: usize) -> Result<Storm> {
    let mut storm = Storm::start()?;
    storm.order("crowd drains 1")?;
    storm.order("crowd sink 10")?;
    storm.order(&format!("flood SIGUSR1 --to sink --rate {}", 10_000 * scale))?;
    Ok(storm)
}

pub fn lines(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let storm = busy_storm(scale)?;
    let marked = storm.crowd()?[0];
    let mut figures = Vec::new();
    for format in ["--json", "--plain"] {
        let (_tool, mut said) = storm.spawn(tool, &[format])?;
        process::read_until("sink", &mut said)?;
        let (seen, sightings) = mpsc::channel();
        thread::spawn(move || {
            while process::read_until("drains", &mut said).is_ok() && seen.send(()).is_ok() {}
        });
        let once = |_| {
            milliseconds(|| {
                kill(marked, Signal::SIGUSR1)?;
                Ok(sightings.recv_timeout(Duration::from_secs(10))?)
            })
        };
        figures.extend(delays(&format!("signal to {format} line"), Target::AtMost(100.0), once)?);
    }
    Ok(figures)
}

pub fn check(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let storm = Storm::start()?;
    let (service, workers) = (storm::fixture("fixture")?, (10 * scale).to_string());
    let service = service.to_str().context("the path is not UTF-8")?;
    let service_options = ["--workers", &workers, "--worker-name", "worker"];
    let own_ms = least(|| {
        milliseconds(|| {
            let (server, said) = storm.spawn(service, &service_options)?;
            process::wait_for("fixture ready", said)?;
            server.stop()
        })
    })?;
    let check = ["check", "--json", "--ready-log", "fixture ready", "--", service];
    let check = [&check[..], &service_options].concat();
    let ms = least(|| {
        let (_tool, mut said) = storm.spawn(tool, &check)?;
        process::read_until(r#""type":"ready""#, &mut said)?;
        let started = Instant::now();
        let summary = process::read_until(r#""type":"summary""#, &mut said)?;
        let ms = started.elapsed().as_secs_f64() * 1e3;
        let summary: Value = serde_json::from_str(&summary)?;
        let rounds = summary["rounds"].as_array().context("no rounds")?;
        let played = rounds.iter().filter(|round| round["result"] != "skipped").count();
        Ok(ms / f64::from(u32::try_from(played)?))
    })?;
    Ok(vec![Target::AtMost(100.0).on("check: ms a round, beyond the service's own", ms - own_ms)])
}

pub fn clients(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let (storm, count) = (Storm::start()?, 2_000 * scale);
    let options = format!("--listen 0 --address 0.0.0.0 --with-requests --connections {count}");
    let options: Vec<_> = options.split(' ').collect();
    let until_it_has = |ended: &mut dyn FnMut(&mut Running) -> Result<()>| {
        let (mut server, said) = storm.spawn(storm::fixture("fixture")?, &options)?;
        process::wait_for("ready", said)?;
        // The verdict on a server that has just had new clients waits for the next.
        thread::sleep(Duration::from_millis(1_100));
        milliseconds(|| {
            kill(server.pid(), Signal::SIGKILL)?;
            ended(&mut server)
        })
    };
    let untraced = least(|| until_it_has(&mut Running::wait))?;
    let (_tool, mut said) = storm.spawn(tool, &["--json"])?;
    process::read_until(r#""ready""#, &mut said)?;
    let mut uncounted = 0.0;
    let mut read_verdict = || {
        let stop: Value =
            serde_json::from_str(&process::read_until(r#""type":"stop""#, &mut said)?)?;
        let cut = stop["clients"]["requests_cut"].as_f64().context("no count of requests")?;
        uncounted += (f64::from(u32::try_from(count)?) - cut).abs();
        anyhow::Ok(())
    };
    let verdict = least(|| until_it_has(&mut |_| read_verdict()))?;
    Ok(vec![
        Target::None.on("SIGKILL to the exit, untraced: ms", untraced),
        Target::None.on("SIGKILL to the verdict: ms", verdict),
        Target::AtMost(0.0).on("requests not counted", uncounted),
    ])
}

pub fn metrics(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let storm = Storm::start()?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
    let (_tool, mut said) = storm.spawn(tool, &["--json", "--metrics", &address.to_string()])?;
    process::read_until(r#""ready""#, &mut said)?;
    for service in 0..50 * scale {
        let server = storm.serve(&format!("service{service}"))?;
        kill(server.pid(), Signal::SIGTERM)?;
        process::read_until(r#""type":"stop""#, &mut said)?;
    }
    let mut page = String::new();
    let ms = least(|| {
        page.clear();
        milliseconds(|| {
            let mut connection = TcpStream::connect(address)?;
            connection.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
            Ok(connection.read_to_string(&mut page).map(drop)?)
        })
    })?;
    ensure!(page.contains("service0"), "the scrape lacks a service: {page}");
    let kilobytes = f64::from(u32::try_from(page.len())?) / 1e3;
    Ok(vec![Target::None.on("scrape: ms", ms), Target::None.on("scrape: kB", kilobytes)])
}

pub fn audit(tool: &Path, scale: usize) -> Result<Vec<Figure>> {
    let mut storm = Storm::start()?;
    storm.order(&format!("crowd drains {}", 270 * scale))?;
    storm.order(&format!("crowd ignores {}", 30 * scale))?;
    let ms = least(|| {
        milliseconds(|| {
            let (_tool, mut said) = storm.spawn(tool, &["audit", "--json", "--name", "[di]*s"])?;
            process::read_until("stop-ignored", &mut said)?;
            process::read_until(r#""type":"summary""#, &mut said).map(drop)
        })
    })?;
    Ok(vec![Target::None.on("audit: ms", ms)])
}
