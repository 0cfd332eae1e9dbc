export interface Panel {
  title: string;
  names: string[];
  /** Nanoseconds a call. */
  times: number[];
}

const [PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT] = [400, 140, 200, 19];

function drawPanel({ title, names, times }: Panel): string {
  const bars = names.map((name, index) => {
    const y = (index + 1) * ROW_HEIGHT;
    const width = Math.round((BAR_WIDTH * Math.min(...times)) / times[index]);
    const fill = name === "headgate" ? "#0b6bcb" : name.startsWith("headgate") ? "#8dbbe8" : "#b4b9c0";
    return `<text x="${LABEL_WIDTH - 6}" y="${y}" text-anchor="end">${name}</text>
<rect x="${LABEL_WIDTH}" y="${y - 11}" width="${width}" height="14" fill="${fill}"/>
<text x="${LABEL_WIDTH + width + 5}" y="${y}">${(1000 / times[index]).toFixed(2)}</text>`;
  });
  return `<text x="${LABEL_WIDTH}" font-weight="bold">${title}</text>\n${bars.join("\n")}`;
}

/** An SVG of bar charts, two to a row, each scaled to its own fastest contestant. */
export function chart(panels: Panel[]): string {
  const panelHeight = (panels[0].names.length + 2) * ROW_HEIGHT;
  const [width, height] = [2 * PANEL_WIDTH, Math.ceil(panels.length / 2) * panelHeight + 45];
  const groups = panels.map(
    (panel, index) =>
      `<g transform="translate(${(index % 2) * PANEL_WIDTH} ${(index >> 1) * panelHeight + 55})">\n${drawPanel(panel)}\n</g>`,
  );
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="12">
<title>Millions of decisions a second</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="24" font-size="14">Millions of decisions a second, on freshly parsed IPv4 keys. Longer is better.</text>
${groups.join("\n")}
</svg>
`;
}
