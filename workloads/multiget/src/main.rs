//! RocksDB MultiGet with direct reads, with and without io_uring. Prints in db_bench's format.

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rocksdb::{BlockBasedOptions, DB, DBCompressionType, Options, WriteOptions};

const USAGE: &str = "usage: multiget fill DIR KEYS
       multiget read DIR KEYS BATCH SECONDS io_uring|pread";
const VALUE_BYTES: usize = 400;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

static USE_IO_URING: AtomicBool = AtomicBool::new(false);

/// Asked by RocksDB for each file that it opens; see build.rs.
#[unsafe(no_mangle)]
pub extern "C" fn __wrap_RocksDbIOUringEnable() -> bool {
    USE_IO_URING.load(Ordering::Relaxed)
}

fn value_of(key: u64) -> Vec<u8> {
    key.wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes().repeat(VALUE_BYTES / 8)
}

fn options() -> Options {
    let mut table = BlockBasedOptions::default();
    // With no block cache every key costs a read, which is what the variants differ in.
    table.disable_cache();
    let mut options = Options::default();
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options
}

fn fill(directory: &str, keys: u64) -> Result<()> {
    let mut options = options();
    options.create_if_missing(true);
    let db = DB::open(&options, directory)?;
    let mut unlogged = WriteOptions::default();
    unlogged.disable_wal(true);
    for key in 0..keys {
        db.put_opt(key.to_be_bytes(), value_of(key), &unlogged)?;
    }
    db.flush()?;
    db.compact_range(None::<&[u8]>, None::<&[u8]>);
    Ok(())
}

/// Reads the same pseudo-random keys in either variant, and checks every value.
fn read(directory: &str, keys: u64, batch: usize, duration: Duration) -> Result<()> {
    let mut options = options();
    options.set_use_direct_reads(true);
    let db = DB::open_cf_with_opts_for_read_only(
        &options,
        directory,
        [("default", options.clone())],
        false,
    )?;
    let family = db.cf_handle("default").ok_or("the database has no default column family")?;
    let mut state = 1u64;
    let mut next_key = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((state >> 24) % keys).to_be_bytes()
    };

    let mut operations = 0;
    let start = Instant::now();
    while operations == 0 || start.elapsed() < duration {
        let wanted: Vec<[u8; 8]> = (0..batch).map(|_| next_key()).collect();
        for (key, found) in wanted.iter().zip(db.batched_multi_get_cf(family, &wanted, false)) {
            let key = u64::from_be_bytes(*key);
            if found?.as_deref() != Some(&value_of(key)) {
                return Err(format!("key {key} is missing or has the wrong value").into());
            }
        }
        operations += batch;
    }
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "multireadrandom : {:11.3} micros/op {:.0} ops/sec {seconds:.3} seconds \
         {operations} operations; ({operations} of {operations} found)",
        seconds * 1e6 / operations as f64,
        operations as f64 / seconds,
    );
    Ok(())
}

fn run(arguments: &[&str]) -> Result<()> {
    let count = |text: &str| match text.parse::<u64>() {
        Ok(count) if count > 0 => Ok(count),
        _ => Err(format!("{text:?} is not a positive count\n{USAGE}")),
    };
    match *arguments {
        ["fill", directory, keys] => fill(directory, count(keys)?),
        ["read", directory, keys, batch, seconds, engine @ ("io_uring" | "pread")] => {
            USE_IO_URING.store(engine == "io_uring", Ordering::Relaxed);
            let duration = Duration::try_from_secs_f64(seconds.parse()?)?;
            read(directory, count(keys)?, count(batch)? as usize, duration)
        }
        _ => Err(USAGE.into()),
    }
}

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let Err(error) = run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        eprintln!("multiget: {error}");
        std::process::exit(1);
    }
}
