//! One XML file such as core-site.xml, with the files that it includes.

use std::fmt::Display;
use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use xml::attribute::OwnedAttribute;
use xml::reader::{ParserConfig, XmlEvent};

use super::ConfigurationError;

/// How deep includes may nest. A file that includes itself reaches this.
const MAX_DEPTH: usize = 16;

/// A `<property>`. One with no value sets nothing, but can still make its key final.
#[derive(Default)]
pub(super) struct Property {
    pub(super) name: Option<String>,
    pub(super) value: Option<String>,
    pub(super) is_final: bool,
    pub(super) file: PathBuf,
}

/// The properties of the file `name` in `directory`, in order.
pub(super) fn read(directory: &Path, name: &str) -> Result<Vec<Property>, ConfigurationError> {
    Parser::new(directory, &directory.join(name), 0).run()
}

/// Like Java's parser, it goes by the local names of elements, wherever they are.
struct Parser<'a> {
    directory: &'a Path,
    file: &'a Path,
    depth: usize,
    properties: Vec<Property>,
    current: Property,
    text: String,
    /// The `<xi:include>` elements that are open, outermost first.
    includes: Vec<Include>,
}

struct Include {
    href: String,
    was_found: bool,
    has_fallback: bool,
}

impl<'a> Parser<'a> {
    fn new(directory: &'a Path, file: &'a Path, depth: usize) -> Self {
        let (properties, current, text, includes) = Default::default();
        Self { directory, file, depth, properties, current, text, includes }
    }

    fn run(mut self) -> Result<Vec<Property>, ConfigurationError> {
        let input = BufReader::new(File::open(self.file).map_err(|error| self.error(error))?);
        let config = ParserConfig::new().allow_multiple_root_elements(false);
        for event in config.create_reader(input) {
            match event.map_err(|error| self.error(format_args!("it is not valid XML: {error}")))? {
                XmlEvent::StartElement { name, attributes, .. } => {
                    self.start(&name.local_name, &attributes)?
                }
                XmlEvent::EndElement { name } => self.end(&name.local_name)?,
                XmlEvent::Characters(text) | XmlEvent::CData(text) | XmlEvent::Whitespace(text) => {
                    self.text += &text;
                }
                // The XML reader would expand such an entity to nothing, and its properties would be lost.
                XmlEvent::Doctype { syntax } if declares_external_entity(&syntax) => {
                    return Err(self.error("external entities are not supported: use <xi:include>"));
                }
                _ => {}
            }
        }
        Ok(self.properties)
    }

    fn start(&mut self, element: &str, attributes: &[OwnedAttribute]) -> Result<(), ConfigurationError> {
        let attribute = |name| {
            let found = attributes.iter().find(|attribute| attribute.name.local_name == name);
            found.map(|attribute| attribute.value.clone())
        };
        match element {
            "property" => {
                self.current = Property {
                    name: attribute("name"),
                    value: attribute("value"),
                    is_final: attribute("final").is_some_and(|value| value == "true"),
                    file: self.file.into(),
                };
            }
            "name" | "value" | "final" => self.text.clear(),
            "include" => {
                let href = attribute("href").unwrap_or_default();
                let was_found = href.is_empty() || self.is_in_unused_fallback() || self.include(&href)?;
                self.includes.push(Include { href, was_found, has_fallback: false });
            }
            "fallback" => {
                self.includes.last_mut().into_iter().for_each(|include| include.has_fallback = true)
            }
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, element: &str) -> Result<(), ConfigurationError> {
        match element {
            "name" if !self.text.is_empty() => self.current.name = Some(self.text.trim_ascii().into()),
            "value" if !self.text.is_empty() => self.current.value = Some(self.text.clone()),
            "final" => self.current.is_final = self.text == "true",
            "property" if !self.is_in_unused_fallback() => {
                self.properties.push(std::mem::take(&mut self.current))
            }
            "include" => {
                if let Some(Include { href, was_found: false, has_fallback: false }) = self.includes.pop() {
                    return Err(self.error(format_args!("it includes {href}, which does not exist")));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn is_in_unused_fallback(&self) -> bool {
        self.includes.iter().any(|include| include.was_found && include.has_fallback)
    }

    /// Adds the properties of `href`, and gives whether there is such a file. Java looks on its class path
    /// first, which starts with the configuration's directory, and then beside the including file.
    fn include(&mut self, href: &str) -> Result<bool, ConfigurationError> {
        let path = href.strip_prefix("file://").or(href.strip_prefix("file:")).unwrap_or(href);
        if path.contains("://") {
            return Err(self.error(format_args!("it includes {href}, and only local files are supported")));
        }
        if self.depth == MAX_DEPTH {
            return Err(self.error(format_args!("includes nest more than {MAX_DEPTH} deep, at {href}")));
        }
        let places = [Some(self.directory), self.file.parent()].into_iter().flatten();
        let Some(file) = places.map(|place| place.join(path)).find(|file| file.exists()) else {
            return Ok(false);
        };
        self.properties.extend(Parser::new(self.directory, &file, self.depth + 1).run()?);
        Ok(true)
    }

    fn error(&self, cause: impl Display) -> ConfigurationError {
        ConfigurationError::new(self.file.display(), cause)
    }
}

fn declares_external_entity(doctype: &str) -> bool {
    let mut declarations = doctype.split("<!ENTITY").skip(1);
    declarations.any(|text| text.split_whitespace().take(3).any(|word| matches!(word, "SYSTEM" | "PUBLIC")))
}
