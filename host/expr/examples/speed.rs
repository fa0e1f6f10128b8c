//! Prints the time that expressions take per record.
//!
//! Run it with `cargo run --release -p weir-expr --example speed`.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use weir_expr::{Cell, Expression, Program, Record, Scope, Scratch, Select, Set};

const ORDER: &str = r#"{"id":"o-00012345","merchant":"m-0042","user":{"id":918273,"country":"DE"},"status":"succeeded","amount":129.95,"fee":1.25,"currency":"EUR","at":1772407800000,"tags":["web","first-order"]}"#;

/// Takes the fastest of many rounds, which is the one that other processes disturbed least.
fn measure(name: &str, mut work: impl FnMut()) {
    const RECORDS: u32 = 2000;
    let rounds = (0..200).map(|_| {
        let start = Instant::now();
        (0..RECORDS).for_each(|_| work());
        start.elapsed() / RECORDS
    });
    println!("{:>6} ns  {name}", rounds.min().unwrap_or_default().as_nanos());
}

fn main() -> Result<(), Box<dyn Error>> {
    let compile = |source: &str| Expression::compile(source, &Scope::record());
    let record = Record { value: Cell::Json(ORDER.as_bytes()), ..Record::default() };
    let mut scratch = Scratch::default();
    let mut out = Vec::new();
    println!("an order of {} bytes", ORDER.len());
    measure("serde_json, only checking it", || {
        black_box(serde_json::from_slice::<&serde_json::value::RawValue>(black_box(
            ORDER.as_bytes(),
        )))
        .unwrap();
    });
    for source in [
        r#"value.status == "succeeded""#,
        r#"value.status == "succeeded" && value.amount >= 10"#,
        r#"value.user.country in ["FR", "DE"] && value.amount * 1.2 > 100"#,
        r#"value.tags.exists(tag, tag.startsWith("first"))"#,
    ] {
        let program = Program::new([compile(source)?]);
        measure(source, || {
            assert!(program.read(black_box(&record), &mut scratch).unwrap().test(0).unwrap());
        });
    }
    let net = ("net".to_owned(), compile("value.amount - value.?fee.orValue(0)")?);
    let select = Select::new([
        ("merchant".to_owned(), compile("value.merchant")?),
        ("user".to_owned(), compile("value.user.id")?),
        net.clone(),
    ]);
    measure("select of merchant, user and net", || {
        out.clear();
        select.write(black_box(&record), &mut scratch, &mut out).unwrap();
    });
    let set = Set::new([net], ["fee".to_owned()]);
    measure("set of net, dropping fee", || {
        out.clear();
        set.write(black_box(&record), &mut scratch, &mut out).unwrap();
    });
    let start = Instant::now();
    compile(r#"value.status == "succeeded" && value.amount >= 10"#)?;
    println!("{:>6} µs  compiling one expression", start.elapsed().as_micros());
    Ok(())
}
