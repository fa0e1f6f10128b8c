//! The imports that a Confluent registry knows by itself, so that no schema lists them among its
//! references. `google/protobuf/*` comes with the compiler.
//!
//! `google/type/*` and `confluent/*` are written out here, because the compiler needs their source
//! or their descriptors. The crates for Google's types (`google-cloud-type`,
//! `googleapis-tonic-google-type`, `proto-types`) ship only generated Rust, and `prost-wkt-types`
//! has only `google/protobuf/*`.

pub fn is_builtin(name: &str) -> bool {
    name.starts_with("google/protobuf/") || source(name).is_some()
}

/// Returns the text of a built-in import other than `google/protobuf/*`.
pub fn source(name: &str) -> Option<String> {
    let (directory, file) = name.strip_suffix(".proto")?.rsplit_once('/')?;
    let body = match (directory, file) {
        // It only defines options, which are dropped.
        ("confluent", "meta") => String::new(),
        ("confluent/type", "decimal") => {
            message("Decimal", "bytes value, uint32 precision, int32 scale")
        }
        ("confluent/type", "variant") => message("Variant", "bytes metadata, bytes value"),
        ("google/type", file) => google_type(file)?,
        _ => return None,
    };
    Some(format!("syntax = \"proto3\"; package {}; {body}", directory.replace('/', ".")))
}

fn google_type(file: &str) -> Option<String> {
    let import = |name| format!("import \"google/protobuf/{name}.proto\";");
    Some(match file {
        "calendar_period" => enumeration(
            "CalendarPeriod",
            "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR",
        ),
        "color" => {
            let fields = "float red, float green, float blue, google.protobuf.FloatValue alpha";
            import("wrappers") + &message("Color", fields)
        }
        "date" => message("Date", "int32 year, int32 month, int32 day"),
        "datetime" => {
            let fields = "int32 year, int32 month, int32 day, int32 hours, int32 minutes, \
                int32 seconds, int32 nanos, google.protobuf.Duration utc_offset, TimeZone time_zone";
            import("duration")
                + &message("DateTime", fields)
                + &message("TimeZone", "string id, string version")
        }
        "dayofweek" => enumeration(
            "DayOfWeek",
            "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY",
        ),
        "decimal" => message("Decimal", "string value"),
        "expr" => {
            message("Expr", "string expression, string title, string description, string location")
        }
        "fraction" => message("Fraction", "int64 numerator, int64 denominator"),
        "interval" => {
            let fields = "google.protobuf.Timestamp start_time, google.protobuf.Timestamp end_time";
            import("timestamp") + &message("Interval", fields)
        }
        "latlng" => message("LatLng", "double latitude, double longitude"),
        "money" => message("Money", "string currency_code, int64 units, int32 nanos"),
        "month" => enumeration(
            "Month",
            "MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER \
             OCTOBER NOVEMBER DECEMBER",
        ),
        "phone_number" => "message PhoneNumber { \
            message ShortCode { string region_code = 1; string number = 2; } \
            oneof kind { string e164_number = 1; ShortCode short_code = 2; } \
            string extension = 3; }"
            .into(),
        "postal_address" => message(
            "PostalAddress",
            "int32 revision, string region_code, string language_code, string postal_code, \
             string sorting_code, string administrative_area, string locality, string sublocality, \
             repeated string address_lines, repeated string recipients, string organization",
        ),
        "quaternion" => message("Quaternion", "double x, double y, double z, double w"),
        "timeofday" => {
            message("TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos")
        }
        _ => return None,
    })
}

/// Returns the source of a message, with its fields numbered from 1.
fn message(name: &str, fields: &str) -> String {
    format!("message {name} {{ {} }}", numbered(fields.split(','), 1))
}

fn enumeration(name: &str, values: &str) -> String {
    format!("enum {name} {{ {} }}", numbered(values.split(' '), 0))
}

fn numbered<'a>(items: impl Iterator<Item = &'a str>, first: u32) -> String {
    items.zip(first..).map(|(item, number)| format!("{item} = {number};")).collect()
}
