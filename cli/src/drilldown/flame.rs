//! Folded stacks as an SVG flame graph.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::naming::KERNEL_SUFFIX;

pub struct Caption<'a> {
    pub title: &'a str,
    pub subtitle: &'a str,
    pub unit: &'a str,
    /// How many frames at the root are labels and not code.
    pub labels: usize,
}

pub fn draw(lines: &[String], caption: &Caption, mut out: impl Write) -> io::Result<()> {
    if lines.is_empty() {
        return writeln!(
            out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"800\" height=\"60\">\
             <text x=\"20\" y=\"36\" font-family=\"sans-serif\">{}: there were none</text></svg>",
            caption.title
        );
    }
    let mut palette = palette(lines, caption.labels);
    let mut options = Options::default();
    options.title = caption.title.into();
    options.subtitle = Some(caption.subtitle.into());
    options.count_name = caption.unit.into();
    options.name_type = "Frame:".into();
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.text_truncate_direction = TextTruncateDirection::Right;
    options.palette_map = Some(&mut palette);
    from_lines(&mut options, lines.iter().map(String::as_str), out)
}

/// Grey for labels, blue for user code and orange for the kernel, shaded by name.
fn palette(lines: &[String], labels: usize) -> PaletteMap {
    let mut palette = PaletteMap::default();
    palette.insert("", Color { r: 225, g: 225, b: 225 });
    for (stack, _) in lines.iter().filter_map(|line| line.rsplit_once(' ')) {
        for (depth, frame) in stack.split(';').enumerate() {
            let shade = frame.bytes().fold(0, u8::wrapping_add) % 36;
            let [r, g, b] = match frame.ends_with(KERNEL_SUFFIX) {
                true => [250, 165 + shade, 95 + shade],
                false if depth < labels => [190 + shade; 3],
                false => [120 + shade, 175 + shade, 240],
            };
            palette.insert(frame, Color { r, g, b });
        }
    }
    palette
}
