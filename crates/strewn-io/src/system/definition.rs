//! A datum and a projection, compared whatever their dialect. Angles are degrees, lengths metres.

use std::collections::BTreeMap;

#[derive(Debug, Clone)]
pub(super) struct Definition {
    pub(super) datum: Datum,
    pub(super) projection: Option<Projection>,
}

/// A vertical or local datum has no ellipsoid.
#[derive(Debug, Clone, Default)]
pub(super) struct Datum {
    pub(super) code: Option<u32>,
    pub(super) name: String,
    pub(super) ellipsoid: String,
    pub(super) radius: f64,
    /// Zero for a sphere.
    pub(super) inverse_flattening: f64,
    pub(super) meridian: f64,
}

/// A method and its parameters, under the names that the file gave them.
#[derive(Debug, Clone)]
pub(super) struct Projection {
    pub(super) method: String,
    pub(super) parameters: Vec<(String, f64)>,
}

/// What a parameter measures.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quantity {
    Length,
    Angle,
    Scale,
}

/// The letters and digits of a name, in lower case. A plus tells CH1903+ from CH1903.
pub(super) fn letters(name: &str) -> String {
    name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric() && letter != '+', "")
}

impl Quantity {
    pub(super) fn of(parameter: &str) -> Self {
        let name = letters(parameter);
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        if has(&["easting", "northing", "height", "evaluationpoint"]) {
            Self::Length
        } else if has(&["scal"]) {
            Self::Scale
        } else {
            Self::Angle
        }
    }

    /// About a centimetre on the ground.
    fn tolerance(self) -> f64 {
        match self {
            Self::Length => 0.01,
            Self::Angle => 1e-7,
            Self::Scale => 2e-9,
        }
    }
}

/// Each method that has several names, and then the starts of those. The first match counts.
const METHODS: [(&str, &[&str]); 20] = [
    ("southtm", &["transversemercatorsouth"]),
    ("tm", &["transversemercator", "gausskruger", "gaussboaga"]),
    ("webmercator", &["popularvisual", "mercatorauxiliarysphere"]),
    ("mercator", &["mercator"]),
    ("lccbelgium", &["lambertconformalconic2spbelgium", "lambertconicconformal2spbelgium"]),
    ("lccwest", &["lambertconformalconicwest", "lambertconicconformalwest"]),
    ("lcc", &["lambertconformalconic", "lambertconicconformal"]),
    ("albers", &["albers"]),
    (
        "hotineb",
        &[
            "hotineobliquemercatorvariantb",
            "hotineobliquemercatorazimuthcenter",
            "rectifiedskeworthomorphiccenter",
            "obliquemercator",
        ],
    ),
    ("hotinea", &["hotineobliquemercator", "rectifiedskeworthomorphic"]),
    ("doublestereographic", &["obliquestereographic", "doublestereographic"]),
    ("stereographic", &["stereographic", "polarstereographic"]),
    ("laea", &["lambertazimuthalequalarea"]),
    ("cea", &["cylindricalequalarea", "lambertcylindricalequalarea", "behrmann"]),
    ("aeqd", &["azimuthalequidistant", "modifiedazimuthalequidistant"]),
    ("colombia", &["colombiaurban", "igacplanocartesiano"]),
    ("local", &["local"]),
    ("cassini", &["cassini"]),
    ("polyconic", &["polyconic", "americanpolyconic"]),
    ("equirectangular", &["equirectangular", "equidistantcylindrical", "platecarree"]),
];

/// Each parameter that has several names, and then parts of those. The first match counts.
const PARAMETERS: [(&str, &[&str]); 10] = [
    ("easting", &["easting"]),
    ("northing", &["northing"]),
    ("scale", &["scalefactor", "scalingfactor"]),
    ("height", &["height"]),
    ("parallel2", &["parallel2", "2ndstandard"]),
    ("parallel1", &["parallel"]),
    ("azimuth", &["azimuth", "colatitude"]),
    ("skew", &["skew", "gridangle", "rotation"]),
    ("latitude", &["latitude"]),
    ("longitude", &["longitude", "meridian"]),
];

/// A projection in the one form that all its spellings share.
struct Canonical {
    method: String,
    parameters: BTreeMap<String, f64>,
}

impl Canonical {
    fn of(projection: &Projection, datum: &Datum) -> Self {
        let method = letters(&projection.method);
        let known = METHODS.iter().find(|row| row.1.iter().any(|name| method.starts_with(name)));
        let parameters = projection.parameters.iter().map(|(name, value)| {
            let name = letters(name);
            let known = PARAMETERS.iter().find(|row| row.1.iter().any(|part| name.contains(part)));
            (known.map_or(name, |row| row.0.to_owned()), *value)
        });
        let method = known.map_or(method, |row| row.0.to_owned());
        let mut canonical = Self { method, parameters: parameters.collect() };
        canonical.settle_variants(datum);
        canonical
    }

    /// A parameter, or the value that it has when it is left out.
    fn get(&self, name: &str) -> f64 {
        self.parameters.get(name).copied().unwrap_or(if name == "scale" { 1.0 } else { 0.0 })
    }

    fn set(&mut self, name: &str, value: f64) {
        self.parameters.insert(name.to_owned(), value);
    }

    /// Rewrites the methods that dialects give different parameters.
    fn settle_variants(&mut self, datum: &Datum) {
        let parallel = self.parameters.get("parallel1").copied();
        match self.method.as_str() {
            "tm" if self.get("scale") < 0.0 => {
                self.method = "southtm".into();
                self.set("scale", -self.get("scale"));
            }
            "mercator" if datum.inverse_flattening == 0.0 && datum.radius == WGS84_RADIUS => {
                self.method = "webmercator".into();
            }
            "mercator" => {
                let latitude = self.parameters.remove("parallel1").unwrap_or(0.0).to_radians();
                let ratio = (1.0 - datum.eccentricity_squared() * latitude.sin().powi(2)).sqrt();
                self.set("scale", self.get("scale") * latitude.cos() / ratio);
            }
            "lcc" | "albers" => {
                let first = parallel.unwrap_or(self.get("latitude"));
                let second = self.parameters.get("parallel2").copied().unwrap_or(first);
                self.set("parallel1", first.min(second));
                self.set("parallel2", first.max(second));
            }
            "stereographic" => {
                self.parameters.remove("parallel1");
                self.set("latitude", parallel.unwrap_or(self.get("latitude")));
            }
            "hotinea" | "hotineb" if !self.parameters.contains_key("skew") => {
                self.set("skew", self.get("azimuth"));
            }
            "krovak" => {
                if self.parameters.remove("xscale") == Some(-1.0) {
                    self.method = "krovaknorthorientated".into();
                }
                self.parameters.retain(|name, _| name != "yscale" && name != "skew");
            }
            _ => {}
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let agrees = |name: &String| {
            let quantity = Quantity::of(name);
            let mut difference = self.get(name) - other.get(name);
            if quantity == Quantity::Angle {
                difference = (difference + 180.0).rem_euclid(360.0) - 180.0;
            }
            difference.abs() <= quantity.tolerance()
        };
        self.method == other.method
            && self.parameters.keys().chain(other.parameters.keys()).all(agrees)
    }
}

const WGS84_RADIUS: f64 = 6_378_137.0;

impl Datum {
    fn eccentricity_squared(&self) -> f64 {
        let flattening = self.inverse_flattening.recip();
        if flattening.is_finite() { flattening * (2.0 - flattening) } else { 0.0 }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        let has_one_ellipsoid = (self.radius - other.radius).abs() < 0.01
            && (self.inverse_flattening - other.inverse_flattening).abs() < 1e-5;
        // Files give the meridian of Paris in degrees or in grads, and do not say which.
        let has_one_meridian = (self.meridian - other.meridian).abs() < 0.3;
        let is_named_alike = match (self.code, other.code) {
            (Some(own), Some(other)) => own == other,
            _ => letters(&self.name) == letters(&other.name) && has_one_ellipsoid,
        };
        is_named_alike && has_one_meridian
    }
}

impl Definition {
    fn canonical(&self) -> Option<Canonical> {
        Some(Canonical::of(self.projection.as_ref()?, &self.datum))
    }

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.datum.is_same_as(&other.datum)
            && match (self.canonical(), other.canonical()) {
                (Some(own), Some(other)) => own.is_same_as(&other),
                (own, other) => own.is_none() && other.is_none(),
            }
    }

    /// Whether it names a projection but gives no parameters, so that only its name says which map it is.
    pub(super) fn is_abridged(&self) -> bool {
        self.projection.as_ref().is_some_and(|projection| projection.parameters.is_empty())
    }

    /// The scale of a Mercator map at a northing. The Earth is taken for a sphere.
    pub(super) fn mercator_scale(&self, northing: f64) -> Option<f64> {
        let map =
            self.canonical().filter(|map| ["mercator", "webmercator"].contains(&&*map.method))?;
        let scale = map.get("scale");
        Some(scale * ((northing - map.get("northing")) / (scale * WGS84_RADIUS)).cosh())
    }
}
