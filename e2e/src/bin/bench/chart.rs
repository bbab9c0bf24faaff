//! The README's chart: for each measure, a bar for each program, scaled to the longer of the two.

use crate::table::{Figures, Measure, rounded};

const SHOWN: [(Measure, &str, &str); 12] = [
    (Measure::Throughput, "Peak throughput (more is better)", "MiB/s"),
    (Measure::SmallWrites, "Small writes (more is better)", "a second"),
    (Measure::CpuForGib, "CPU for a replicated GiB", "s"),
    (Measure::TlsCpu, "The same with TLS", "s"),
    (Measure::CpuForSmallWrite, "CPU for a small write", "µs"),
    (Measure::P99, "p99 time to an acknowledgement", "ms"),
    (Measure::PeakMemory, "Memory of a node under load", "MiB"),
    (Measure::StartUp, "Start of three nodes", "s"),
    (Measure::KilledNode, "Longest wait after kill -9", "s"),
    (Measure::SilentNode, "Longest wait after SIGSTOP", "s"),
    (Measure::Roll, "Rolling restart", "s"),
    (Measure::ManyIdle, "Idle CPU with many partitions", "cores"),
];
const PROGRAMS: [(&str, &str); 2] = [("Apache Kafka", "#9aa0a6"), ("kraftd", "#d9541e")];
const LEFT: usize = 240;
const LONGEST_BAR: f64 = 380.0;
const ROW_HEIGHT: usize = 40;

pub fn render(kafka: &Figures, kraftd: &Figures) -> String {
    let legend = PROGRAMS.iter().enumerate().map(|(at, (name, colour))| bar((LEFT + 130 * at, 12), 14.0, colour, name));
    let (mut body, mut top) = (legend.collect::<String>(), ROW_HEIGHT);
    for (measure, title, unit) in SHOWN {
        let (Some(theirs), Some(ours)) = (kafka.median(measure), kraftd.median(measure)) else { continue };
        body += &format!("<text x='{}' y='{}' text-anchor='end'>{title}</text>\n", LEFT - 10, top + 19);
        for (at, value) in [theirs, ours].into_iter().enumerate() {
            let width = (LONGEST_BAR * value / theirs.max(ours)).max(1.0);
            body += &bar((LEFT, top + 15 * at), width, PROGRAMS[at].1, &format!("{} {unit}", rounded(value)));
        }
        top += ROW_HEIGHT;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{top}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n"
    )
}

fn bar((x, y): (usize, usize), width: f64, colour: &str, label: &str) -> String {
    format!(
        "<rect x='{x}' y='{y}' width='{width:.0}' height='14' fill='{colour}'/>\
         <text x='{:.0}' y='{}'>{label}</text>\n",
        x as f64 + width + 6.0,
        y + 12
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longer_bar_of_a_measure_has_the_full_width() {
        let (mut kafka, mut kraftd) = (Figures::default(), Figures::default());
        kafka.add(Measure::P99, 20.0);
        kraftd.add(Measure::P99, 5.0);
        let chart = render(&kafka, &kraftd);
        assert!(chart.contains("width='380'") && chart.contains("width='95'") && !chart.contains("Peak"), "{chart}");
    }
}
