//! `bench`: what it reports and what it leaves behind, not how fast anything is.

use crate::shell::Shell;

#[test]
fn bench_reports_every_row_and_cleans_up() {
    let shell = Shell::new();
    assert!(shell.ok("bench --size 1").contains("random reads, cold, one at a time"));
    let report: serde_json::Value =
        serde_json::from_str(&shell.ok("bench . --size 2 --json")).unwrap();
    let rows = report["results"].as_array().unwrap();
    assert_eq!(rows.len(), 12);
    assert!(
        rows.iter()
            .all(|row| row["chunkwell"].as_f64() > Some(0.0)
                && row["plain_file"].as_f64() > Some(0.0))
    );
    let direct = rows.iter().filter(|row| row["chunkwell_direct"].as_f64() > Some(0.0));
    assert_eq!(direct.count(), if cfg!(target_os = "linux") { 2 } else { 0 });
    shell.says("bench absent", 1, &["absent"]);
    assert!(shell.names().is_empty());
}

#[test]
#[cfg(unix)]
fn bench_cleans_up_after_ctrl_c() {
    let shell = Shell::new();
    let output = shell.interrupt("bench --size 200");
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(1), &b"error: interrupted\n"[..]));
    assert!(shell.names().is_empty());
}
