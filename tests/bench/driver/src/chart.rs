//! The results as an SVG: a panel of bars for each workload, each panel on its own linear scale.

use crate::cell::{Group, Summary};
use crate::system::Side;
use crate::table::rate;

const COLUMNS: usize = 3;
const MARGIN: usize = 20;
const TITLE_HEIGHT: usize = 56;
const HEADING_HEIGHT: usize = 12;
const ROW_HEIGHT: usize = 20;
const PANEL_GAP: usize = 32;
const LABEL_WIDTH: usize = 122;
const BAR_WIDTH: usize = 150;
const PANEL_WIDTH: usize = LABEL_WIDTH + BAR_WIDTH + 58;

pub fn render(groups: &[Group]) -> String {
    let mut panels = String::new();
    let mut y = MARGIN + TITLE_HEIGHT;
    for row in groups.chunks(COLUMNS) {
        for (column, group) in row.iter().enumerate() {
            panels += &panel(group, MARGIN + column * PANEL_WIDTH, y);
        }
        let bars = row.iter().map(|group| group.summaries.len()).max().unwrap_or(0);
        y += HEADING_HEIGHT + bars * ROW_HEIGHT + PANEL_GAP;
    }
    let width = 2 * MARGIN + groups.len().clamp(2, COLUMNS) * PANEL_WIDTH;
    let height = y - PANEL_GAP + MARGIN;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<rect width="{width}" height="{height}" fill="#fff"/>
<text x="{MARGIN}" y="30" font-size="16" font-weight="bold">Calls per second (more is better)</text>
<text x="{MARGIN}" y="48" fill="#59636e">Bars are medians; whiskers run from the slowest round to the fastest. Each panel has its own scale.</text>
{panels}</svg>
"##
    )
}

fn panel(group: &Group, x: usize, y: usize) -> String {
    let fastest = group.summaries.iter().map(|cell| cell.max_calls_per_s).max().unwrap_or(1);
    let scale = BAR_WIDTH as f64 / fastest as f64;
    let bar = |(index, cell)| bar(cell, HEADING_HEIGHT + index * ROW_HEIGHT, scale);
    let bars: String = group.summaries.iter().enumerate().map(bar).collect();
    let (name, about) = (group.workload.name, group.workload.about);
    format!(
        r##"<g transform="translate({x} {y})">
<text font-size="13"><tspan font-weight="bold">{name}</tspan><tspan dx="8" fill="#59636e">{about}</tspan></text>
{bars}</g>
"##
    )
}

fn bar(cell: &Summary, y: usize, scale: f64) -> String {
    let [min, median, max] =
        [cell.min_calls_per_s, cell.calls_per_s, cell.max_calls_per_s].map(|speed| speed as f64 * scale);
    let colour = match cell.side {
        Side::Yardstick => "#d8dee4",
        Side::RustPeer | Side::JavaPeer => "#98a2ad",
        Side::Ours => "#3b8eea",
    };
    let (system, value) = (cell.system, rate(cell.calls_per_s as f64));
    format!(
        r##"<g transform="translate({LABEL_WIDTH} {y})">
<text x="-6" y="11" text-anchor="end">{system}</text>
<rect width="{median:.1}" height="14" fill="{colour}"/>
<path d="M{min:.1} 4v6m0 -3H{max:.1}m0 -3v6" fill="none" stroke="#1f2328"/>
<text x="{max:.1}" dx="5" y="11">{value}</text>
</g>
"##
    )
}
