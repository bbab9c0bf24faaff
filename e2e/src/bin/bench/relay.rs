//! The least that the `cpu` row can cost: threads that only receive, append and send the same bytes.
//!
//! There are no requests, answers or checksums. Each of three leaders appends what it is given to one of four files,
//! and sends it from there to two followers, which append it too, and to a reader.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use kraftd_e2e::Scratch;
use rustix::time::{ClockId, clock_gettime};

use crate::load::{GIB, PARTITIONS};

const NODES: usize = 3;
const BATCH_BYTES: usize = 64 << 10;
/// 40 MiB a second.
const BATCHES_A_SECOND: u32 = 640;

pub fn cpu_for_gib(duration: Duration) -> f64 {
    let batches = BATCHES_A_SECOND * duration.as_secs() as u32;
    let cpu = run(Scratch::create().path(), batches).expect("loopback and the disk work");
    cpu / (f64::from(batches) * BATCH_BYTES as f64 / GIB)
}

fn run(directory: &Path, batches: u32) -> io::Result<f64> {
    let (mut leaders, mut replicas) = (Vec::new(), Vec::new());
    let mut start_replica = |outputs| {
        let (sender, input) = connection()?;
        let create = |partition| File::create_new(directory.join(format!("{}-{partition}", replicas.len())));
        let files = (0..PARTITIONS as usize / NODES).map(create).collect::<io::Result<_>>()?;
        replicas.push(thread::spawn(|| replicate(input, files, outputs)));
        io::Result::Ok(sender)
    };
    for _ in 0..NODES {
        let (to_reader, mut reader) = connection()?;
        thread::spawn(move || io::copy(&mut reader, &mut io::sink()));
        let outputs = vec![start_replica(Vec::new())?, start_replica(Vec::new())?, to_reader];
        leaders.push(start_replica(outputs)?);
    }
    let (began, batch) = (Instant::now(), vec![1; BATCH_BYTES]);
    for number in 0..batches {
        sleep((Duration::from_secs(1) * number / BATCHES_A_SECOND).saturating_sub(began.elapsed()));
        leaders[number as usize % NODES].write_all(&batch)?;
    }
    drop(leaders);
    replicas.into_iter().map(|replica| replica.join().expect("a replica does not panic")).sum()
}

fn connection() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let sender = TcpStream::connect(listener.local_addr()?)?;
    sender.set_nodelay(true)?;
    Ok((sender, listener.accept()?.0))
}

/// Gives the thread's CPU seconds, once its input has ended.
fn replicate(mut input: TcpStream, files: Vec<File>, outputs: Vec<TcpStream>) -> io::Result<f64> {
    let mut batch = vec![0; BATCH_BYTES];
    for (number, mut file) in files.iter().cycle().enumerate() {
        match input.read_exact(&mut batch) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            read => read?,
        }
        file.write_all(&batch)?;
        let start = (number / files.len() * BATCH_BYTES) as u64;
        for output in &outputs {
            let (mut position, mut left) = (start, BATCH_BYTES);
            while left > 0 {
                left -= rustix::fs::sendfile(output, file, Some(&mut position), left)?;
            }
        }
    }
    let used = clock_gettime(ClockId::ThreadCPUTime);
    Ok(used.tv_sec as f64 + used.tv_nsec as f64 / 1e9)
}
